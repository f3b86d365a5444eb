// The recurrence of an LSTM, for one thread's share of the sequences. Python does the products that
// span all steps. Every matrix is (steps * sequences, channels), a step at a time.
#pragma once
#include <cmath>

#include "product.h"

inline Vec sigmoid(Vec x) {
  const Vec small = power_of_two((x < 0 ? x : -x) * float(M_LOG2E));
  return (x < 0 ? small : Vec{} + 1) / (1 + small);
}

inline Vec tanh(Vec x) { return 2 * sigmoid(2 * x) - 1; }

// Mirrored by `_Recurrence` in lstm.py. The gates are PyTorch's: input, forget, candidate, output.
struct Recurrence {
  Int threads, steps, sequences, width;
  float *weight, *gates, *cells, *outputs, *output_grads, *gate_grads;
};

// A matrix cut into panels that each lie in one piece, for the many products that it is part of.
struct Panels {
  const Int depth;
  const Matrix all;

  Panels(const Matrix from, Scratch& scratch)
      : depth(from.rows), all(scratch((from.columns + PANEL - 1) / PANEL * depth, PANEL)) {
    for (Int c = 0; c < from.columns; c += PANEL)
      copy(panel(c), from.columns_from(c, std::min(PANEL, from.columns - c)));
  }
  Matrix panel(Int column) const { return all.rows_from(column / PANEL * depth, depth); }

  // out = left * this + start
  void multiply_into(const Matrix out, const Matrix left, const Matrix start) const {
    for (Int c = 0; c < out.columns; c += PANEL)
      multiply(out.columns_from(c, std::min(PANEL, out.columns - c)), left, panel(c),
               start_from(start, c));
  }
};

struct Lstm {
  const Recurrence& call;
  const Int first, count, width = call.width;

  Matrix at(float* all, Int step, Int parts = 1) const {
    return Matrix::dense(all + (step * call.sequences + first) * parts * width, count, parts * width);
  }
  Matrix weight() const { return Matrix::dense(call.weight, 4 * width, width); }
  Vec cell_before(Int step, Int r, Int c) const {
    return step ? *at(call.cells, step - 1).vec(r, c) : Vec{};
  }

  // `gates` arrives with the input's share of each gate, and leaves with the gates' values.
  void forward() const {
    Scratch scratch;
    const Panels panels(weight().t(), scratch);
    for (Int step = 0; step < call.steps; step++) {
      const Matrix gates = at(call.gates, step, 4), cells = at(call.cells, step),
                   outputs = at(call.outputs, step);
      if (step) panels.multiply_into(gates, at(call.outputs, step - 1), gates);
      each_vector(gates, [=](Int r, Int c) {
        Vec* gate = gates.vec(r, c);
        *gate = c >= 2 * width && c < 3 * width ? tanh(*gate) : sigmoid(*gate);
      });
      each_vector(cells, [=](Int r, Int c) {
        const auto gate = [=](Int part) { return *gates.vec(r, part * width + c); };
        const Vec cell = *cells.vec(r, c) = gate(1) * cell_before(step, r, c) + gate(0) * gate(2);
        *outputs.vec(r, c) = gate(3) * tanh(cell);
      });
    }
  }

  void backward() const {
    Scratch scratch;
    const Panels panels(weight(), scratch);
    const Matrix doutputs = scratch(count, width), dcells = scratch(count, width);
    clear(dcells);
    for (Int step = call.steps - 1; step >= 0; step--) {
      const Matrix gates = at(call.gates, step, 4), cells = at(call.cells, step),
                   given = at(call.output_grads, step), dgates = at(call.gate_grads, step, 4);
      if (step == call.steps - 1) copy(doutputs, given);
      else panels.multiply_into(doutputs, at(call.gate_grads, step + 1, 4), given);
      each_vector(cells, [=](Int r, Int c) {
        const Vec input = *gates.vec(r, c), forget = *gates.vec(r, width + c),
                  candidate = *gates.vec(r, 2 * width + c), output = *gates.vec(r, 3 * width + c),
                  squashed = tanh(*cells.vec(r, c)), doutput = *doutputs.vec(r, c),
                  dcell = *dcells.vec(r, c) + doutput * output * (1 - squashed * squashed);
        *dgates.vec(r, c) = dcell * candidate * input * (1 - input);
        *dgates.vec(r, width + c) = dcell * cell_before(step, r, c) * forget * (1 - forget);
        *dgates.vec(r, 2 * width + c) = dcell * input * (1 - candidate * candidate);
        *dgates.vec(r, 3 * width + c) = doutput * squashed * output * (1 - output);
        *dcells.vec(r, c) = dcell * forget;
      });
    }
  }
};
