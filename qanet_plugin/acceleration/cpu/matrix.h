// Vectors, matrix views and scratch memory, for one thread.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>
#ifdef __AVX512F__
#include <immintrin.h>
#endif

using Int = int64_t;  // `long` has 32 bits on Windows.

#if defined(__AVX512F__)
constexpr Int LANES = 16, TILE_VECTORS = 4;
#elif defined(__AVX__)
constexpr Int LANES = 8, TILE_VECTORS = 2;
#else
constexpr Int LANES = 4, TILE_VECTORS = 2;
#endif
// Columns of the product that are held in registers at a time.
constexpr Int PANEL = LANES * TILE_VECTORS;

typedef float Vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

inline Int whole_vectors(Int count) { return (count + LANES - 1) / LANES * LANES; }

inline float sum(Vec vector) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (Int lane = 0; lane < LANES; lane++) total += vector[lane];
  return total;
}

// 2^x for x <= 0, to about 2e-7. The floor keeps later products away from slow subnormal numbers.
inline Vec power_of_two(Vec x) {
  x = x < -60 ? Vec{} - 60 : x;
#ifdef __AVX512DQ__
  const Vec t = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
  const Ints exponent = __builtin_convertvector(x - 1, Ints);
  const Vec t = x - __builtin_convertvector(exponent, Vec);
#endif
  Vec series = t * 0.0018671459f + 0.00901699679f;  // The least worst error on [0, 1].
  for (const float coefficient : {0.0557999371f, 0.240164444f, 0.693151312f, 1.f})
    series = series * t + coefficient;
#ifdef __AVX512DQ__
  return _mm512_scalef_ps(series, x);
#else
  return series * (Vec)((exponent + 127) << 23);
#endif
}

// A view of memory that someone else owns.
struct Matrix {
  float* data;
  Int rows, columns, row_stride, column_stride;

  static Matrix dense(float* data, Int rows, Int columns) {
    return {data, rows, columns, columns, 1};
  }
  float& operator()(Int row, Int column) const {
    return data[row * row_stride + column * column_stride];
  }
  // A pointer, because clang takes any reference to a vector to be aligned.
  Vec* vec(Int row, Int column) const { return (Vec*)(data + row * row_stride + column); }
  Matrix t() const { return {data, columns, rows, column_stride, row_stride}; }
  Matrix rows_from(Int first, Int count) const {
    return {data + first * row_stride, count, columns, row_stride, column_stride};
  }
  Matrix columns_from(Int first, Int count) const { return t().rows_from(first, count).t(); }
};

// Calls body(row, column) for each vector of a matrix.
template <class Body>
inline void each_vector(const Matrix matrix, Body body) {
  for (Int row = 0; row < matrix.rows; row++)
    for (Int column = 0; column < matrix.columns; column += LANES) body(row, column);
}

// Calls body(column, vectors) across a row, with a constant count, so that sums stay in registers.
template <class Body>
inline void in_blocks(Int columns, Body body) {
  Int column = 0;
  for (; column + 8 * LANES <= columns; column += 8 * LANES)
    body(column, std::integral_constant<int, 8>{});
  for (; column + 3 * LANES <= columns; column += 3 * LANES)
    body(column, std::integral_constant<int, 3>{});
  for (; column < columns; column += LANES) body(column, std::integral_constant<int, 1>{});
}

inline void clear(const Matrix matrix) {
  each_vector(matrix, [=](Int row, Int column) { *matrix.vec(row, column) = Vec{}; });
}

// Between two row-major squares, which may be the same.
#ifdef __AVX512F__
constexpr Int SQUARE = LANES;
inline void transpose_square(const Matrix to, const Matrix from) {
  __m512 rows[LANES], next[LANES];
  for (int i = 0; i < LANES; i++) rows[i] = *from.vec(i, 0);
  const Ints low{0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}, high = low + 8;
#pragma GCC unroll 4
  for (int round = 0; round < 4; round++) {  // Each round moves one bit of the row to the column.
    for (int i = 0; i < LANES; i++)
      next[i] = _mm512_permutex2var_ps(rows[i / 2], (__m512i)(i % 2 ? high : low), rows[i / 2 + 8]);
    std::copy_n(next, LANES, rows);
  }
  for (int i = 0; i < LANES; i++) *to.vec(i, 0) = rows[i];
}
#else
constexpr Int SQUARE = 4;
inline void transpose_square(const Matrix to, const Matrix from) {
  typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
  const Four a = *(Four*)&from(0, 0), b = *(Four*)&from(1, 0), c = *(Four*)&from(2, 0), d = *(Four*)&from(3, 0);
  for (int i = 0; i < SQUARE; i++) *(Four*)&to(i, 0) = Four{a[i], b[i], c[i], d[i]};
}
#endif

// Copies into a row-major matrix, from a row-major or a transposed one.
inline void copy(const Matrix to, const Matrix from) {
  if (from.column_stride == 1) {
    if (from.columns % LANES == 0)
      return each_vector(from, [=](Int row, Int column) { *to.vec(row, column) = *from.vec(row, column); });
    for (Int row = 0; row < from.rows; row++)
      memcpy(&to(row, 0), &from(row, 0), from.columns * sizeof(float));
    return;
  }
  const Int rows = from.row_stride == 1 ? from.rows / SQUARE * SQUARE : 0;
  const Int columns = from.columns / SQUARE * SQUARE;
  for (Int row = 0; row < rows; row += SQUARE)
    for (Int column = 0; column < columns; column += SQUARE)
      transpose_square(to.rows_from(row, SQUARE).columns_from(column, SQUARE),
                       from.rows_from(row, SQUARE).columns_from(column, SQUARE).t());
  for (Int row = 0; row < from.rows; row++)
    for (Int column = row < rows ? columns : 0; column < from.columns; column++)
      to(row, column) = from(row, column);
}

// Of term(vector, row), for at most a vector of rows.
template <class Term>
inline Vec row_sums(const Matrix matrix, Term term) {
  Vec totals[LANES];
  for (Int row = 0; row < LANES; row++) {
    Vec total{};
    for (Int c = 0; row < matrix.rows && c < matrix.columns; c += LANES) total += term(*matrix.vec(row, c), row);
    totals[row] = total;
  }
  Vec across[LANES], sums{};
  copy(Matrix::dense((float*)across, LANES, LANES), Matrix::dense((float*)totals, LANES, LANES).t());
  for (const Vec& part : across) sums += part;
  return sums;
}

// Rows that lie this far apart fall into few of the cache's sets, and evict each other.
inline bool is_crowded(Int row_stride) { return row_stride > PANEL && row_stride % 32 == 0; }

// Matrices that live until the end of the scope. The memory is reused, so it stays in cache.
class Scratch {
  struct alignas(64) Line { float values[16]; };
  struct Pool { std::vector<std::vector<Line>> buffers; size_t used = 0; };
  static Pool& own_pool() { static thread_local Pool pool; return pool; }
  Pool& pool = own_pool();
  const size_t used_before = pool.used;

 public:
  ~Scratch() { pool.used = used_before; }
  // One spare line follows the matrix, so its last row may be read in whole vectors.
  Matrix operator()(Int rows, Int columns) {
    if (pool.used == pool.buffers.size()) pool.buffers.emplace_back();
    auto& buffer = pool.buffers[pool.used++];
    const Int stride = is_crowded(columns) ? columns + 16 : columns;
    buffer.resize(std::max<size_t>(buffer.size(), rows * stride / 16 + 2));
    return {buffer.data()->values, rows, columns, stride, 1};
  }
};

inline Matrix transposed(const Matrix matrix, Scratch& scratch) {
  const Matrix copied = scratch(matrix.columns, matrix.rows);
  copy(copied, matrix.t());
  return copied;
}

// A row-major matrix that is read many times, or a copy of it that stays in the cache.
inline Matrix uncrowded(const Matrix matrix, Scratch& scratch) {
  if (!is_crowded(matrix.row_stride)) return matrix;
  const Matrix copied = scratch(matrix.rows, whole_vectors(matrix.columns));
  each_vector(copied, [=](Int r, Int c) { *copied.vec(r, c) = *matrix.vec(r, c); });
  return copied.columns_from(0, matrix.columns);
}
