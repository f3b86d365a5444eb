// One head of self-attention on one sequence.
//
// Scores are held as (keys, queries), a panel of queries at a time. Every softmax then runs down a
// column with whole vectors, however narrow the head is, and no key needs a mask.
#pragma once
#include <cmath>

#include "dropout.h"
#include "product.h"

struct Head {
  const Matrix query, key, value;  // each (length, size)
  const bool causal;

  // Head `index` of a (length, 3 * width) matrix that holds queries, keys and values side by side.
  Head(const Matrix all, Int index, Int size, bool causal = false)
      : query(all.columns_from(index * size, size)),
        key(all.columns_from(all.columns / 3 + index * size, size)),
        value(all.columns_from(all.columns / 3 * 2 + index * size, size)), causal(causal) {}

  float scale() const { return 1 / std::sqrt(float(key.columns)); }

  // The transpose of `rows` times a factor, filled up with zeros to whole vectors.
  static Matrix as_panel(const Matrix rows, float factor, Scratch& scratch) {
    const Matrix panel = scratch(rows.columns, whole_vectors(rows.rows));
    clear(panel.columns_from(panel.columns - LANES, LANES));
    copy(panel, rows.t());
    each_vector(panel, [=](Int r, Int c) { *panel.vec(r, c) *= factor; });
    return panel;
  }

  // (keys, queries), as powers of two.
  Matrix scores(Int first, Int count, Scratch& scratch) const {
    const Matrix found = scratch(key.rows, whole_vectors(count));
    multiply(found, key, as_panel(query.rows_from(first, count), scale() * float(M_LOG2E), scratch));
    for (Int r = first + 1; causal && r < found.rows; r++)
      std::fill_n(&found(r, 0), std::min(r - first, count), -INFINITY);
    return found;
  }

  static Vec column_tops(const Matrix scores, Int c) {
    const auto larger = [](Vec a, Vec b) { return a > b ? a : b; };
    const auto row = [=](Int r) { return *scores.vec(r, c); };
    Vec top = row(0);
    for (Int r = 1; r < scores.rows % 4; r++) top = larger(top, row(r));
    for (Int r = scores.rows % 4; r < scores.rows; r += 4)
      top = larger(top, larger(larger(row(r), row(r + 1)), larger(row(r + 2), row(r + 3))));
    return top;
  }

  // A weight is 2^(score - top) * share. Each row of `softmax` receives a query's top and share.
  template <class Mask>
  void forward(const Matrix out, const Matrix softmax, const Mask mask) const {
    for (Int first = 0; first < query.rows; first += PANEL) {
      Scratch scratch;
      const Int count = std::min(PANEL, query.rows - first);
      const Matrix kept = scores(first, count, scratch), shares = scratch(1, kept.columns),
                   gathered = scratch(value.columns, kept.columns);
      for (Int c = 0; c < kept.columns; c += LANES) {
        const Vec top = column_tops(kept, c);
        const auto drop = mask.of_queries(first + c);
        Vec total{};
        for (Int r = 0; r < kept.rows; r++) {
          const Vec power = power_of_two(*kept.vec(r, c) - top);
          total += power, *kept.vec(r, c) = drop(power, r);
        }
        const Vec share = *shares.vec(0, c) = 1 / total;
        for (Int lane = 0; lane < std::min(LANES, count - c); lane++)
          softmax(first + c + lane, 0) = top[lane], softmax(first + c + lane, 1) = share[lane];
      }
      multiply(gathered, value.t(), kept);
      each_vector(gathered, [=](Int r, Int c) { *gathered.vec(r, c) *= *shares.vec(0, c) * mask.scale; });
      copy(out.rows_from(first, count), gathered.t().rows_from(0, count));
    }
  }

  // The shares go into `dout`, and softmax's sum over the keys is dout . out, as in FlashAttention.
  // So one pass over the scores gives their gradient.
  template <class Mask>
  void backward(const Matrix out, const Matrix softmax, const Mask mask, const Matrix dout,
                const Head grad) const {
    // These products read whole vectors of `query` and `dout`. Surplus columns are thrown away.
    Scratch outer;
    const Matrix dkey = outer(key.rows, whole_vectors(key.columns)),
                 dvalue = outer(dkey.rows, dkey.columns);
    for (Int first = 0; first < query.rows; first += PANEL) {
      Scratch scratch;
      const Int count = std::min(PANEL, query.rows - first);
      const Matrix kept = scores(first, count, scratch), dscores = scratch(kept.rows, kept.columns),
                   shared = scratch(count, dvalue.columns), dquery = scratch(key.columns, kept.columns);
      each_vector(shared, [=](Int r, Int c) {
        *shared.vec(r, c) = *dout.vec(first + r, c) * (softmax(first + r, 1) * mask.scale);
      });
      const Matrix douts = as_panel(shared.columns_from(0, value.columns), scale(), scratch),
                   outs = as_panel(out.rows_from(first, count), 1 / mask.scale, scratch);
      multiply(dscores, value, douts);
      for (Int c = 0; c < kept.columns; c += LANES) {
        Vec top{}, mean{};
        for (Int lane = 0; lane < std::min(LANES, count - c); lane++) top[lane] = softmax(first + c + lane, 0);
        for (Int r = 0; r < outs.rows; r++) mean += *douts.vec(r, c) * *outs.vec(r, c);
        const auto drop = mask.of_queries(first + c);
        for (Int r = 0; r < kept.rows; r++) {
          const Vec power = power_of_two(*kept.vec(r, c) - top), own = drop(power, r);
          *dscores.vec(r, c) = *dscores.vec(r, c) * own - power * mean, *kept.vec(r, c) = own;
        }
      }
      multiply(dvalue, kept.columns_from(0, count), shared, first ? dvalue : Matrix{});
      multiply(dkey, dscores.columns_from(0, count), query.rows_from(first, count), first ? dkey : Matrix{});
      multiply(dquery, key.t(), dscores);
      copy(grad.query.rows_from(first, count), dquery.t().rows_from(0, count));
    }
    copy(grad.key, dkey.columns_from(0, key.columns));
    copy(grad.value, dvalue.columns_from(0, key.columns));
  }
};
