// The bfloat16 matrix product on Intel's AMX, whose registers are tiles of 16 by 16 floats.
// In a factor's tile, a float's place holds two bfloat16 numbers that are neighbours in the sum.
#pragma once
#include <sys/syscall.h>
#include <unistd.h>

#include "pairs.h"

// GCC's intrinsics take no template argument, and do not say that they touch memory.
template <int INDEX>
struct Tile {
  static void load(const void* from, Int stride = LANES) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(4 * stride), "i"(INDEX) : "memory");
  }
  static void store(float* to, Int stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(4 * stride), "i"(INDEX) : "memory");
  }
  template <int A, int B>
  static void add_product() {
    asm volatile("tdpbf16ps %%tmm%c0, %%tmm%c1, %%tmm%c2" ::"i"(B), "i"(A), "i"(INDEX));
  }
  // A tile that hangs over the last row goes through `spare`.
  static void begin(const Matrix& start, Int row, Int column, Int rows, const Matrix& spare) {
    if (!start.data) {
      asm volatile("tilezero %%tmm%c0" ::"i"(INDEX));
    } else if (row + LANES <= rows || !start.row_stride) {
      load(&start(row, column), start.row_stride);
    } else {
      for (Int r = row; r < rows; r++) *spare.vec(r - row, 0) = *start.vec(r, column);
      load(spare.data);
    }
  }
  static void end(const Matrix& out, Int row, Int column, const Matrix& spare) {
    if (row + LANES <= out.rows) return store(&out(row, column), out.row_stride);
    store(spare.data, LANES);
    for (Int r = row; r < out.rows; r++) *out.vec(r, column) = *spare.vec(r - row, 0);
  }
};

// While it lives, this thread may use the tiles. Other libraries give them other shapes.
struct TileShapes {
  static bool are_allowed() {
    static const bool allowed = !syscall(SYS_arch_prctl, 0x1023, 18);  // Asks for XTILEDATA.
    return allowed;
  }
  TileShapes() {
    alignas(64) uint8_t shapes[64] = {1};
    for (int tile = 0; tile < 8; tile++) shapes[16 + 2 * tile] = 4 * LANES, shapes[48 + tile] = LANES;
    asm volatile("ldtilecfg %0" ::"m"(shapes));
  }
  ~TileShapes() { asm volatile("tilerelease"); }
};

// A factor as tiles that are filled up with zeros: a strip of them for each 16 rows of a left
// factor, or each 16 columns of a right one.
struct Strips {
  Vec* const data;
  const Int depth;

  Strips(float* data, Int terms) : data((Vec*)data), depth((terms + 2 * LANES - 1) / (2 * LANES)) {}
  static Matrix room(Int across, Int terms, Scratch& scratch) {
    return scratch(whole_vectors(across) * Strips(nullptr, terms).depth, LANES);
  }
  Vec* tile(Int across, Int k) const { return data + across * depth + k * LANES; }
  Strips from(Int across) const { return {(float*)tile(across, 0), 2 * LANES * depth}; }

  void fill_right(const Matrix b) const {
    for (Int c = 0; c < b.columns; c += LANES) {
      Vec* const strip = tile(c, 0);
      const Int whole = c + LANES <= b.columns ? b.rows / 2 : 0, end = depth * LANES;
      for (Int r = 0; r < whole; r++) strip[r] = Pairs::in_turn(*b.vec(2 * r, c), *b.vec(2 * r + 1, c));
      for (Int r = whole; r < end; r++)
        strip[r] = Pairs::in_turn(Pairs::part(b, 2 * r, c), Pairs::part(b, 2 * r + 1, c));
    }
  }

  void fill_left(const Matrix a) const {
    if (a.column_stride != 1) {
      fill_right(a.t());
      for (Vec* own = data; own < tile(whole_vectors(a.rows), 0); own += LANES)
        transpose_square(Matrix::dense((float*)own, LANES, LANES), Matrix::dense((float*)own, LANES, LANES));
      return;
    }
    for (Int row = 0; row < a.rows; row += LANES)
      for (Int c = 0; c < a.columns; c += 2 * LANES) {
        Vec* const own = tile(row, c / (2 * LANES));
        const Int whole = c + 2 * LANES <= a.columns ? std::min(LANES, a.rows - row) : 0;
        for (Int r = 0; r < whole; r++) own[r] = Pairs::joined(*a.vec(row + r, c), *a.vec(row + r, c + LANES));
        for (Int r = whole; r < LANES; r++)
          own[r] = Pairs::joined(Pairs::part(a, row + r, c), Pairs::part(a, row + r, c + LANES));
      }
  }
};

inline float* round_left(const Matrix a, Scratch& scratch) {
  float* const data = Strips::room(a.rows, a.columns, scratch).data;
  Strips(data, a.columns).fill_left(a);
  return data;
}

inline float* round_right(const Matrix b, Scratch& scratch) {
  float* const data = Strips::room(b.columns, b.rows, scratch).data;
  Strips(data, b.rows).fill_right(b);
  return data;
}

// Up to two tiles by two. Tiles 0 to 3 hold totals, 4 and 5 the left factor, 6 and 7 the right one.
template <bool TALL, bool WIDE>
void multiply_block(const Matrix& out, const Strips a, const Strips b, const Matrix& start, Int column,
                    const Matrix& spare) {
  const Int right = column + LANES;
  Tile<0>::begin(start, 0, column, out.rows, spare);
  if (WIDE) Tile<1>::begin(start, 0, right, out.rows, spare);
  if (TALL) Tile<2>::begin(start, LANES, column, out.rows, spare);
  if (TALL && WIDE) Tile<3>::begin(start, LANES, right, out.rows, spare);
  for (Int k = 0; k < a.depth; k++) {
    Tile<4>::load(a.tile(0, k)), Tile<6>::load(b.tile(0, k));
    Tile<0>::add_product<4, 6>();
    if (WIDE) Tile<7>::load(b.tile(LANES, k)), Tile<1>::add_product<4, 7>();
    if (TALL) Tile<5>::load(a.tile(LANES, k)), Tile<2>::add_product<5, 6>();
    if (TALL && WIDE) Tile<3>::add_product<5, 7>();
  }
  Tile<0>::end(out, 0, column, spare);
  if (WIDE) Tile<1>::end(out, 0, right, spare);
  if (TALL) Tile<2>::end(out, LANES, column, spare);
  if (TALL && WIDE) Tile<3>::end(out, LANES, right, spare);
}

// A factor that comes without its strips is rounded here: a left one a few rows at a time, in cache.
inline void multiply_tiles(const Matrix out, const Factor& a, const Factor& b, const Matrix start) {
  constexpr decltype(&multiply_block<true, true>) blocks[2][2] = {
      {multiply_block<false, false>, multiply_block<false, true>},
      {multiply_block<true, false>, multiply_block<true, true>}};
  Scratch scratch;
  const Matrix spare = scratch(LANES, LANES), own = a.strips ? Matrix{} : Strips::room(2 * LANES, a.columns, scratch);
  const Strips right{b.strips ? b.strips : round_right(b.rows_from(0, a.columns).columns_from(0, out.columns), scratch), a.columns};
  for (Int row = 0; row < out.rows; row += 2 * LANES) {
    const Int rows = std::min(2 * LANES, out.rows - row);
    const Strips left = a.strips ? Strips{a.strips, a.columns}.from(row) : Strips{own.data, a.columns};
    if (!a.strips) left.fill_left(a.rows_from(row, rows));
    const Matrix to = out.rows_from(row, rows), from = start.data ? start.rows_from(row, rows) : start;
    for (Int column = 0; column < out.columns; column += 2 * LANES)
      blocks[rows > LANES][column + LANES < out.columns](to, left, right.from(column), from, column, spare);
  }
}
