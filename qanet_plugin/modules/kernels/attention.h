// One head of self-attention on one sequence.
//
// Scores are held as (keys, queries), a panel of queries at a time. Every softmax then runs down a
// column with whole vectors, however narrow the head is, and no key needs a mask.
#pragma once
#include <cmath>

#include "matrix.h"

// 2^x for x <= 0, to about 2e-7. The floor keeps later products away from slow subnormal numbers.
inline Vec power_of_two(Vec x) {
  x = x < -60 ? Vec{} - 60 : x;
  const Ints whole = __builtin_convertvector(x - 0.5f, Ints);
  const Vec t = (x - __builtin_convertvector(whole, Vec)) * float(M_LN2);
  Vec series = t * (1.f / 720) + 1.f / 120;
  for (const float coefficient : {1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f})
    series = series * t + coefficient;
  return series * (Vec)((whole + 127) << 23);
}

struct Head {
  const Matrix query, key, value;  // each (length, size)
  const bool causal;

  // Head `index` of a (length, 3 * width) matrix that holds queries, keys and values side by side.
  Head(const Matrix all, Int index, Int size, bool causal = false)
      : query(all.columns_from(index * size, size)),
        key(all.columns_from(all.columns / 3 + index * size, size)),
        value(all.columns_from(all.columns / 3 * 2 + index * size, size)), causal(causal) {}

  float scale() const { return 1 / std::sqrt(float(key.columns)); }

  // The transpose of `rows`, filled up with zeros to whole vectors.
  static Matrix as_panel(const Matrix rows, Scratch& scratch) {
    const Matrix panel = scratch(rows.columns, whole_vectors(rows.rows));
    clear(panel.columns_from(panel.columns - LANES, LANES));
    copy(panel, rows.t());
    return panel;
  }

  // The attention weights of `count` queries, (keys, queries).
  Matrix weights(Int first, Int count, Scratch& scratch) const {
    const Matrix scores = scratch(key.rows, whole_vectors(count));
    multiply(scores, key, as_panel(query.rows_from(first, count), scratch));
    for (Int r = first + 1; causal && r < scores.rows; r++)
      std::fill_n(&scores(r, 0), std::min(r - first, count), -INFINITY);
    const float factor = scale() * float(M_LOG2E);
    for (Int c = 0; c < scores.columns; c += LANES) {
      Vec top = *scores.vec(0, c), total{};
      for (Int r = 1; r < scores.rows; r++) top = *scores.vec(r, c) > top ? *scores.vec(r, c) : top;
      for (Int r = 0; r < scores.rows; r++)
        total += *scores.vec(r, c) = power_of_two((*scores.vec(r, c) - top) * factor);
      total = 1 / total;
      for (Int r = 0; r < scores.rows; r++) *scores.vec(r, c) *= total;
    }
    return scores;
  }

  // out = (source^T panel)^T, for the queries that `out` has rows for.
  static void gather(const Matrix source, const Matrix panel, const Matrix out) {
    Scratch scratch;
    const Matrix gathered = scratch(source.columns, panel.columns);
    multiply(gathered, source.t(), panel);
    copy(out, gathered.t().rows_from(0, out.rows));
  }

  void forward(const Matrix out) const {
    for (Int first = 0; first < query.rows; first += PANEL) {
      Scratch scratch;
      const Int count = std::min(PANEL, query.rows - first);
      gather(value, weights(first, count, scratch), out.rows_from(first, count));
    }
  }

  void backward(const Matrix dout, const Head grad) const {
    // These products read whole vectors of `query` and `dout`. Surplus columns are thrown away.
    Scratch outer;
    const Matrix dkey = outer(key.rows, whole_vectors(key.columns)),
                 dvalue = outer(dkey.rows, dkey.columns);
    for (Int first = 0; first < query.rows; first += PANEL) {
      Scratch scratch;
      const Int count = std::min(PANEL, query.rows - first);
      const Matrix p = weights(first, count, scratch), dscores = scratch(p.rows, p.columns);
      multiply(dscores, value, as_panel(dout.rows_from(first, count), scratch));
      const float factor = scale();
      for (Int c = 0; c < p.columns; c += LANES) {
        Vec mean{};
        for (Int r = 0; r < p.rows; r++) mean += *p.vec(r, c) * *dscores.vec(r, c);
        for (Int r = 0; r < p.rows; r++)
          *dscores.vec(r, c) = *p.vec(r, c) * (*dscores.vec(r, c) - mean) * factor;
      }
      multiply(dvalue, p.columns_from(0, count), dout.rows_from(first, count), first > 0);
      multiply(dkey, dscores.columns_from(0, count), query.rows_from(first, count), first > 0);
      gather(key, dscores, grad.query.rows_from(first, count));
    }
    copy(grad.key, dkey.columns_from(0, key.columns));
    copy(grad.value, dvalue.columns_from(0, key.columns));
  }
};
