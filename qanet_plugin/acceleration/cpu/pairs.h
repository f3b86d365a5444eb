// Rounds floats to bfloat16, two to a float's place. One instruction adds both their products.
#pragma once
#include "matrix.h"

struct Pairs {
  static Vec add_product(Vec total, const float& a, Vec b) {
    // With the intrinsic, GCC 12 keeps the totals in memory.
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(_mm512_set1_ps(a)), "v"(b));
    return total;
  }
  static Vec joined(Vec first, Vec second) { return (Vec)_mm512_cvtne2ps_pbh(second, first); }
  static Vec in_turn(Vec first, Vec second) {
    const Ints lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Vec)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + 16) << 16), (__m512i)joined(first, second));
  }
  // Up to a vector of this row, and zeros beyond the matrix.
  static Vec part(const Matrix from, Int row, Int column) {
    if (row >= from.rows || column >= from.columns) return Vec{};
    if (column + LANES <= from.columns) return *from.vec(row, column);
    return _mm512_maskz_loadu_ps((1u << (from.columns - column)) - 1, &from(row, column));
  }
  // Of a row-major matrix: (rows, columns / 2).
  static Matrix of_columns(const Matrix from, Scratch& scratch) {
    const Int columns = (from.columns + 1) / 2;
    const Matrix to = scratch(from.rows, whole_vectors(columns));
    each_vector(to, [=](Int r, Int c) { *to.vec(r, c) = joined(part(from, r, 2 * c), part(from, r, 2 * c + LANES)); });
    return to.columns_from(0, columns);
  }
  // Of a row-major matrix: (rows / 2, columns).
  static Matrix of_rows(const Matrix from, Scratch& scratch) {
    const Matrix to = scratch((from.rows + 1) / 2, whole_vectors(from.columns));
    each_vector(to, [=](Int r, Int c) { *to.vec(r, c) = in_turn(part(from, 2 * r, c), part(from, 2 * r + 1, c)); });
    return to.columns_from(0, from.columns);
  }
};
