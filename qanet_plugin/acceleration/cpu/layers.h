// The layers of an encoder block on one sequence, (length, channels), forward and backward.
// A backward pass adds to the parameters' gradients and overwrites the input's.
#pragma once
#include <cmath>

#include "product.h"

struct Parameter { Matrix value, grad; };

// Hands out a module's parameters in PyTorch's order. `grads` is null in a forward pass.
struct Parameters {
  float* const* values;
  float* grads;

  Parameter next(Int rows, Int columns) {
    const Parameter result{Matrix::dense(*values++, rows, columns),
                           Matrix::dense(grads, rows, columns)};
    if (grads) grads += rows * columns;
    return result;
  }
};

inline void relu(const Matrix x) {
  each_vector(x, [=](Int r, Int c) { *x.vec(r, c) = *x.vec(r, c) < 0 ? Vec{} : *x.vec(r, c); });
}

inline void relu_backward(const Matrix y, const Matrix grad) {
  each_vector(y, [=](Int r, Int c) { *grad.vec(r, c) = *y.vec(r, c) > 0 ? *grad.vec(r, c) : Vec{}; });
}

struct LayerNorm {
  const Parameter gain, bias;

  LayerNorm(Parameters& from, Int width) : gain(from.next(1, width)), bias(from.next(1, width)) {}

  // The two rows of `moments` receive the means and 1 / deviations. A vector of rows goes through
  // each step together, so that none waits for its own sum.
  void forward(const Matrix x, const Matrix y, const Matrix moments) const {
    const Matrix gains = gain.value, biases = bias.value;
    const float share = 1.f / x.columns;
    for (Int first = 0; first < x.rows; first += LANES) {
      const Int count = std::min(LANES, x.rows - first);
      const Vec means = share * row_sums(x.rows_from(first, count), [](Vec value, Int) { return value; });
      Vec scales = share * row_sums(x.rows_from(first, count), [&](Vec value, Int r) {
        return (value - means[r]) * (value - means[r]);
      });
      for (Int r = 0; r < LANES; r++) scales[r] = 1 / std::sqrt(scales[r] + 1e-5f);
      *moments.vec(0, first) = means, *moments.vec(1, first) = scales;
      for (Int r = 0; r < count; r++) {
        const float mean = means[r], scale = scales[r];
        for (Int c = 0; c < x.columns; c += LANES)
          *y.vec(first + r, c) = (*x.vec(first + r, c) - mean) * scale * *gains.vec(0, c) + *biases.vec(0, c);
      }
    }
  }

  // `skipped` is the gradient that reaches x by the residual connection.
  void backward(const Matrix x, const Matrix moments, const Matrix dy, const Matrix skipped,
                const Matrix dx) const {
    for (Int r = 0; r < x.rows; r++) {
      const float mean = moments(0, r), scale = moments(1, r);
      Vec total{}, along{};
      for (Int c = 0; c < x.columns; c += LANES) {
        const Vec unit = (*x.vec(r, c) - mean) * scale, grad = *dy.vec(r, c);
        *gain.grad.vec(0, c) += grad * unit;
        *bias.grad.vec(0, c) += grad;
        total += grad * *gain.value.vec(0, c);
        along += grad * *gain.value.vec(0, c) * unit;
      }
      const float shift = sum(total) / x.columns, slope = sum(along) / x.columns * scale;
      for (Int c = 0; c < x.columns; c += LANES)
        *dx.vec(r, c) = *skipped.vec(r, c) + scale * (*dy.vec(r, c) * *gain.value.vec(0, c) - shift -
                                                    (*x.vec(r, c) - mean) * slope);
    }
  }
};

struct Linear {
  const Parameter weight, bias;
  const Matrix right;  // The weight in a backward pass, and its transpose in a forward one.

  Linear(Parameters& from, Scratch& scratch, Int inputs, Int outputs)
      : weight(from.next(outputs, inputs)), bias(from.next(1, outputs)),
        right(from.grads ? weight.value : transposed(weight.value, scratch)) {}

  void forward(const Matrix x, const Matrix y) const {
    multiply(y, x, right, {bias.value.data, y.rows, y.columns, 0, 1});
  }
  void to_parameters(const Matrix x, const Matrix dy) const {
    in_blocks(dy.columns, [dy, db = bias.grad](Int c, auto vectors) {
      Vec total[vectors] = {};
      for (Int r = 0; r < dy.rows; r++)
        for (int i = 0; i < vectors; i++) total[i] += *dy.vec(r, c + i * LANES);
      for (int i = 0; i < vectors; i++) *db.vec(0, c + i * LANES) += total[i];
    });
    multiply(weight.grad, dy.t(), x, weight.grad);
  }
  void to_input(const Matrix dy, const Matrix dx) const { multiply(dx, dy, right); }
  void backward(const Matrix x, const Matrix dy, const Matrix dx) const {
    to_parameters(x, dy);
    to_input(dy, dx);
  }
};

// One filter per channel, with zeros beyond both ends of the sequence.
struct Depthwise {
  const Parameter weight;  // (channels, taps)
  const Matrix filter;     // (taps, channels)

  Depthwise(Parameters& from, Scratch& scratch, Int width, Int taps)
      : weight(from.next(width, taps)), filter(transposed(weight.value, scratch)) {}

  // A direction of -1 mirrors the filter, which gives the input's gradient.
  void forward(const Matrix x, const Matrix y, Int direction = 1) const {
    const Matrix taps = filter;
    const Int half = taps.rows / 2;
    for (Int r = 0; r < y.rows; r++) {
      const Int first = std::max(Int{0}, r - half), stop = std::min(x.rows, r + half + 1);
      const auto mix = [=](Int c, auto vectors) {
        Vec total[vectors] = {};
        for (Int at = first; at < stop; at++)
          for (int i = 0; i < vectors; i++)
            total[i] += *x.vec(at, c + i * LANES) * *taps.vec(half + (at - r) * direction, c + i * LANES);
        for (int i = 0; i < vectors; i++) *y.vec(r, c + i * LANES) = total[i];
      };
      in_blocks(y.columns, mix);
    }
  }
  void backward(const Matrix x, const Matrix dy, const Matrix dx) const {
    forward(dy, dx, -1);
    const Matrix grad = weight.grad;
    for (Int tap = 0; tap < filter.rows; tap++) {
      const Int shift = tap - filter.rows / 2;
      in_blocks(x.columns, [=](Int c, auto vectors) {
        Vec total[vectors] = {};
        for (Int r = std::max(Int{0}, -shift); r < std::min(x.rows, x.rows - shift); r++)
          for (int i = 0; i < vectors; i++)
            total[i] += *dy.vec(r, c + i * LANES) * *x.vec(r + shift, c + i * LANES);
        for (Int lane = 0; lane < vectors * LANES; lane++)
          grad(c + lane, tap) += total[lane / LANES][lane % LANES];
      });
    }
  }
};
