// One head of self-attention on one sequence.
//
// Scores are held as (keys, queries), a panel of queries at a time. Every softmax then runs down a
// column with whole vectors, however narrow the head is, and no key needs a mask.
#pragma once
#include <cmath>

#include "layers.h"

// Dropout on one head's weights. A weight's place is `first + key * stride + query`.
struct WeightDropout {
  const Dropout dropout;
  const Int first, stride;

  // A panel of (keys, queries) after dropout. Without any, it is the panel itself.
  Matrix operator()(const Matrix panel, Int first_query, Scratch& scratch) const {
    if (!dropout.limit) return panel;
    const Matrix kept = scratch(panel.rows, panel.columns);
    each_vector(panel, [=, *this](Int r, Int c) {
      *kept.vec(r, c) = dropout(*panel.vec(r, c), first + r * stride + first_query + c);
    });
    return kept;
  }
};

struct Head {
  const Matrix query, key, value;  // each (length, size)
  const bool causal;

  // Head `index` of a (length, 3 * width) matrix that holds queries, keys and values side by side.
  Head(const Matrix all, Int index, Int size, bool causal = false)
      : query(all.columns_from(index * size, size)),
        key(all.columns_from(all.columns / 3 + index * size, size)),
        value(all.columns_from(all.columns / 3 * 2 + index * size, size)), causal(causal) {}

  // Tiles multiply so fast that it pays more to keep a panel in the nearest cache.
  static Int panel() { return Precision::current == Precision::TILES ? 2 * LANES : PANEL; }

  float scale() const { return 1 / std::sqrt(float(key.columns)); }

  // The transpose of `rows`, filled up with zeros to whole vectors.
  static Matrix as_panel(const Matrix rows, Scratch& scratch) {
    const Matrix panel = scratch(rows.columns, whole_vectors(rows.rows));
    clear(panel.columns_from(panel.columns - LANES, LANES));
    copy(panel, rows.t());
    return panel;
  }

  // Attention's weights, (keys, queries), are `powers` times the one row of `shares`.
  struct Weights { Matrix powers, shares; };

  Weights weights(const Factor& keys, Int first, Int count, Scratch& scratch) const {
    const Matrix scores = scratch(key.rows, whole_vectors(count)), shares = scratch(1, scores.columns);
    multiply(scores, keys, as_panel(query.rows_from(first, count), scratch));
    for (Int r = first + 1; causal && r < scores.rows; r++)
      std::fill_n(&scores(r, 0), std::min(r - first, count), -INFINITY);
    const float factor = scale() * float(M_LOG2E);
    for (Int c = 0; c < scores.columns; c += LANES) {
      const auto larger = [=](Vec top, Int r) { return *scores.vec(r, c) > top ? *scores.vec(r, c) : top; };
      Vec top = *scores.vec(0, c), other = top, total{};
      for (Int r = scores.rows % 2; r < scores.rows; r += 2)
        top = larger(top, r), other = larger(other, r + 1);
      top = other > top ? other : top;
      for (Int r = 0; r < scores.rows; r++)
        total += *scores.vec(r, c) = power_of_two((*scores.vec(r, c) - top) * factor);
      *shares.vec(0, c) = 1 / total;
    }
    return {scores, shares};
  }

  // out = (source panel)^T, for the queries that `out` has rows for, each times its factor.
  static void gather(const Factor& source, const Matrix panel, const Matrix out,
                     const Matrix* factors = nullptr) {
    Scratch scratch;
    const Matrix gathered = scratch(source.rows, panel.columns);
    multiply(gathered, source, panel);
    if (factors)
      each_vector(gathered, [=, own = *factors](Int r, Int c) { *gathered.vec(r, c) *= *own.vec(0, c); });
    copy(out, gathered.t().rows_from(0, out.rows));
  }

  void forward(const Matrix out, const WeightDropout drop) const {
    Scratch outer;
    const Factor keys = as_left(key, outer), values_across = as_left(value.t(), outer);
    for (Int first = 0; first < query.rows; first += panel()) {
      Scratch scratch;
      const Int count = std::min(panel(), query.rows - first);
      const Weights found = weights(keys, first, count, scratch);
      gather(values_across, drop(found.powers, first, scratch), out.rows_from(first, count), &found.shares);
    }
  }

  // It also gives `out` again, which is cheaper than keeping it.
  void backward(const Matrix dout, const Head grad, const Matrix out, const WeightDropout drop) const {
    // These products read whole vectors of `query` and `dout`. Surplus columns are thrown away.
    Scratch outer;
    const Matrix dkey = outer(key.rows, whole_vectors(key.columns)),
                 dvalue = outer(dkey.rows, dkey.columns);
    const Factor keys = as_left(key, outer), keys_across = as_left(key.t(), outer),
                 values = as_left(value, outer), values_across = as_left(value.t(), outer);
    for (Int first = 0; first < query.rows; first += panel()) {
      Scratch scratch;
      const Int count = std::min(panel(), query.rows - first);
      const Weights found = weights(keys, first, count, scratch);
      const Matrix p = found.powers, kept = drop(p, first, scratch), dscores = scratch(p.rows, p.columns);
      multiply(dscores, values, as_panel(dout.rows_from(first, count), scratch));
      const float factor = scale();
      for (Int c = 0; c < p.columns; c += LANES) {
        const Vec share = *found.shares.vec(0, c);
        Vec mean{};
        for (Int r = 0; r < p.rows; r++) mean += *dscores.vec(r, c) *= *kept.vec(r, c) * share;
        for (Int r = 0; r < p.rows; r++) {
          *dscores.vec(r, c) = (*dscores.vec(r, c) - *p.vec(r, c) * share * mean) * factor;
          *kept.vec(r, c) *= share;
        }
      }
      multiply(dvalue, kept.columns_from(0, count), dout.rows_from(first, count),
               first ? dvalue : Matrix{});
      multiply(dkey, dscores.columns_from(0, count), query.rows_from(first, count),
               first ? dkey : Matrix{});
      gather(values_across, kept, out.rows_from(first, count));
      gather(keys_across, dscores, grad.query.rows_from(first, count));
    }
    copy(grad.key, dkey.columns_from(0, key.columns));
    copy(grad.value, dvalue.columns_from(0, key.columns));
  }
};
