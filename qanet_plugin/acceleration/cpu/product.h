// The matrix product for one thread, in float32 or with its factors rounded to bfloat16.
#pragma once
#include "matrix.h"

#if defined(__AVX512BF16__) && defined(__AVX512BW__)
#define HAS_PAIRS 1
#include "pairs.h"
#else
#define HAS_PAIRS 0
#endif

// Each entry point makes one for each of its threads. Sums and all in memory stay in float32.
struct Precision {
  static inline thread_local bool is_bfloat16 = false;

  explicit Precision(bool bfloat16) { is_bfloat16 = bfloat16; }
  ~Precision() { is_bfloat16 = false; }
};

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

#if HAS_PAIRS
inline bool multiply_pairs(const Matrix out, const Matrix a, const Matrix b, const Matrix start) {
  if (!Precision::is_bfloat16 || (a.column_stride != 1 && a.row_stride != 1)) return false;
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
