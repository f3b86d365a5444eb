// The matrix product for one thread, in float32 or with its factors rounded to bfloat16.
#pragma once
#include "matrix.h"

// Each entry point sets this for its threads. Sums and everything in memory stay in float32.
inline thread_local bool in_bfloat16 = false;

inline Matrix start_from(const Matrix start, Int column) {
  return start.data ? start.columns_from(column, start.columns - column) : start;
}

struct Floats {
  static Vec add_product(Vec total, const float& a, Vec b) { return total + a * b; }
};

// Multiplies ROWS rows at a time in registers, and leaves the last few to a shorter tile.
template <class Kind, int ROWS, int VECTORS>
void multiply_panel(const Matrix out, const Matrix a, const Matrix b, const Matrix start,
                    Int row = 0) {
  for (; row + ROWS <= out.rows; row += ROWS) {
    Vec total[ROWS][VECTORS];
#pragma GCC unroll 32
    for (int i = 0; i < ROWS * VECTORS; i++)
      total[i / VECTORS][i % VECTORS] =
          start.data ? *start.vec(row + i / VECTORS, i % VECTORS * LANES) : Vec{};
    for (Int k = 0; k < a.columns; k++)
#pragma GCC unroll 32
      for (int i = 0; i < ROWS * VECTORS; i++) {
        Vec& own = total[i / VECTORS][i % VECTORS];
        own = Kind::add_product(own, a(row + i / VECTORS, k), *b.vec(k, i % VECTORS * LANES));
      }
#pragma GCC unroll 32
    for (int i = 0; i < ROWS * VECTORS; i++)
      *out.vec(row + i / VECTORS, i % VECTORS * LANES) = total[i / VECTORS][i % VECTORS];
  }
  if constexpr (ROWS > 1)
    multiply_panel<Kind, (ROWS > 4 ? 4 : ROWS / 2), VECTORS>(out, a, b, start, row);
}

template <class Kind>
void multiply_any_panel(const Matrix out, const Matrix a, const Matrix b, const Matrix start) {
  switch (out.columns / LANES) {
    case 1: multiply_panel<Kind, 8, 1>(out, a, b, start); break;
    case 2: multiply_panel<Kind, 6, 2>(out, a, b, start); break;
    case 3: multiply_panel<Kind, 6, 3>(out, a, b, start); break;
    default: multiply_panel<Kind, 6, 4>(out, a, b, start);
  }
}

#if defined(__AVX512BF16__) && defined(__AVX512BW__)
constexpr bool HAS_BFLOAT16 = true;

// A float's place holds two bfloat16 numbers, and one instruction adds both their products.
struct Pairs {
  static Vec add_product(Vec total, const float& a, Vec b) {
    // With the intrinsic, GCC 12 keeps the totals in memory.
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(_mm512_set1_ps(a)), "v"(b));
    return total;
  }
  // Up to a vector of this row, and zeros beyond the matrix.
  static Vec part(const Matrix from, Int row, Int column) {
    if (row < from.rows && column + LANES <= from.columns) return *from.vec(row, column);
    const Int count = row < from.rows ? std::clamp(from.columns - column, Int{0}, LANES) : 0;
    return _mm512_maskz_loadu_ps((1u << count) - 1, &from(row, column));
  }
  // Of a row-major matrix: (rows, columns / 2).
  static Matrix of_columns(const Matrix from, Scratch& scratch) {
    const Int columns = (from.columns + 1) / 2;
    const Matrix to = scratch(from.rows, whole_vectors(columns));
    each_vector(to, [=](Int r, Int c) {
      *to.vec(r, c) = (Vec)_mm512_cvtne2ps_pbh(part(from, r, 2 * c + LANES), part(from, r, 2 * c));
    });
    return to.columns_from(0, columns);
  }
  // Of a row-major matrix: (rows / 2, columns).
  static Matrix of_rows(const Matrix from, Scratch& scratch) {
    const Ints lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const __m512i in_turn = (__m512i)(lanes | (lanes + 16) << 16);
    const Matrix to = scratch((from.rows + 1) / 2, whole_vectors(from.columns));
    each_vector(to, [=](Int r, Int c) {
      const __m512bh both = _mm512_cvtne2ps_pbh(part(from, 2 * r + 1, c), part(from, 2 * r, c));
      *to.vec(r, c) = (Vec)_mm512_permutexvar_epi16(in_turn, (__m512i)both);
    });
    return to.columns_from(0, from.columns);
  }
};

inline bool multiply_pairs(const Matrix out, const Matrix a, const Matrix b, const Matrix start) {
  if (!in_bfloat16 || (a.column_stride != 1 && a.row_stride != 1)) return false;
  Scratch outer;
  const Matrix left =
      a.column_stride == 1 ? Pairs::of_columns(a, outer) : Pairs::of_rows(a.t(), outer).t();
  for (Int column = 0; column < out.columns; column += PANEL) {
    Scratch scratch;
    const Int width = std::min(PANEL, out.columns - column);
    const Matrix panel = b.columns_from(column, width).rows_from(0, a.columns);
    multiply_any_panel<Pairs>(out.columns_from(column, width), left, Pairs::of_rows(panel, scratch),
                              start_from(start, column));
  }
  return true;
}
#else
constexpr bool HAS_BFLOAT16 = false;
inline bool multiply_pairs(const Matrix, const Matrix, const Matrix, const Matrix) { return false; }
#endif

// out = a b + start, if there is one. All but `a` are row-major, and `out` is whole vectors wide.
__attribute__((noinline)) inline void multiply(const Matrix out, const Matrix a, const Matrix b,
                                               const Matrix start = {}) {
  if (multiply_pairs(out, a, b, start)) return;
  for (Int column = 0; column < out.columns; column += PANEL) {
    const Int width = std::min(PANEL, out.columns - column);
    Scratch scratch;
    const Matrix panel = b.columns_from(column, width).rows_from(0, a.columns);
    multiply_any_panel<Floats>(out.columns_from(column, width), a,
                               out.rows > 24 ? uncrowded(panel, scratch) : panel,
                               start_from(start, column));
  }
}
