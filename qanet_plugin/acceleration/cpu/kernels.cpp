// What Python calls: whole sublayers, x + dropout(f(layernorm(x))), an LSTM and a matrix product.
//
// Sequences lie end to end without padding. A thread takes a sequence through the whole sublayer,
// so everything in between stays in its cache.
#ifdef _OPENMP
#include <omp.h>
#else
inline int omp_get_thread_num() { return 0; }
#endif

#include <functional>

#include "attention.h"
#include "dropout.h"
#include "layers.h"
#include "lstm.h"

// Mirrored by `_Call` in operators.py.
struct Call {
  Int kind, threads, sequences, width, size, saved_width, parameter_count, bfloat16;
  Int seed, attention_seed, longest;
  double dropout, attention_dropout;
  const Int* bounds;
  float* const* parameters;
  float *input, *output, *saved, *output_grad, *input_grad, *parameter_grads;

  Matrix rows_of(Int sequence, float* all, Int columns) const {
    return Matrix::dense(all + bounds[sequence] * columns, bounds[sequence + 1] - bounds[sequence], columns);
  }
};

// `size` is the number of taps. Saves a bit for each output: whether it is positive.
struct Convolution {
  const Depthwise depthwise;
  const Linear pointwise;

  Convolution(Parameters& from, Scratch& scratch, const Call& call)
      : depthwise(from, scratch, call.width, call.size), pointwise(from, scratch, call.width, call.width) {}

  static Vec* word(const Matrix saved, Int r, Int c) { return saved.vec(r, c / LANES / 32 * LANES); }
  static uint32_t bit(Int c) { return 1u << c / LANES % 32; }

  void forward(const Matrix x, const Matrix saved, const Matrix y, Int) const {
    Scratch scratch;
    const Matrix mixed = scratch(x.rows, x.columns);
    depthwise.forward(x, mixed);
    pointwise.forward(mixed, y);
    Bits signs{};
    each_vector(y, [=, &signs](Int r, Int c) {
      const Vec value = *y.vec(r, c);
      signs = (bit(c) == 1 ? Bits{} : signs) | ((Bits)(value > 0) & bit(c));
      *word(saved, r, c) = (Vec)signs;
      *y.vec(r, c) = value < 0 ? Vec{} : value;
    });
  }
  void backward(const Matrix x, const Matrix saved, const Matrix dy, const Matrix dx, Int) const {
    Scratch scratch;
    const Matrix mixed = scratch(x.rows, x.columns), dmixed = scratch(x.rows, x.columns);
    depthwise.forward(x, mixed);
    each_vector(dy, [=](Int r, Int c) {
      *dy.vec(r, c) = ((Bits)*word(saved, r, c) & bit(c)) != 0 ? *dy.vec(r, c) : Vec{};
    });
    pointwise.backward(mixed, dy, dmixed);
    depthwise.backward(x, dmixed, dx);
  }
};

// `size` is the number of heads. Saves queries, keys, values, what was attended to, and two numbers
// of each head's softmax.
template <bool CAUSAL>
struct SelfAttention {
  const Linear project, combine;
  const Int width, heads, size, longest;
  const Dropout dropout;

  SelfAttention(Parameters& from, Scratch& scratch, const Call& call)
      : project(from, scratch, call.width, 3 * call.width), combine(from, scratch, call.width, call.width),
        width(call.width), heads(call.size), size(width / heads), longest(call.longest),
        dropout(call.attention_dropout, call.attention_seed) {}

  Matrix projected(const Matrix saved) const { return saved.columns_from(0, 3 * width); }
  Matrix attended(const Matrix saved) const { return saved.columns_from(3 * width, width); }

  // Calls body(index, head, its output, its softmax, its mask).
  template <class Body>
  void each_head(const Matrix saved, Int sequence, Body body) const {
    for (Int h = 0; h < heads; h++) {
      Scratch scratch;
      const Head head(projected(saved), h, size, CAUSAL);
      const Matrix out = attended(saved).columns_from(h * size, size), softmax = saved.columns_from(4 * width + 2 * h, 2);
      if (dropout.limit) body(h, head, out, softmax, WeightMask(dropout, sequence * heads + h, longest, scratch));
      else body(h, head, out, softmax, NoMask{});
    }
  }

  void forward(const Matrix x, const Matrix saved, const Matrix y, Int sequence) const {
    project.forward(x, projected(saved));
    each_head(saved, sequence, [](Int, const Head& head, auto... own) { head.forward(own...); });
    combine.forward(attended(saved), y);
  }
  void backward(const Matrix x, const Matrix saved, const Matrix dy, const Matrix dx, Int sequence) const {
    Scratch scratch;
    const Matrix dattended = scratch(x.rows, width), dprojected = scratch(x.rows, 3 * width);
    combine.backward(attended(saved), dy, dattended);
    each_head(saved, sequence, [&](Int h, const Head& head, auto... own) {
      head.backward(own..., dattended.columns_from(h * size, size), Head(dprojected, h, size));
    });
    project.backward(x, dprojected, dx);
  }
};

// `size` is the hidden width. Saves the hidden layer.
struct FeedForward {
  const Linear expand, contract;

  FeedForward(Parameters& from, Scratch& scratch, const Call& call)
      : expand(from, scratch, call.width, call.size), contract(from, scratch, call.size, call.width) {}

  void forward(const Matrix x, const Matrix saved, const Matrix y, Int) const {
    expand.forward(x, saved);
    relu(saved);
    contract.forward(saved, y);
  }
  void backward(const Matrix x, const Matrix saved, const Matrix dy, const Matrix dx, Int) const {
    Scratch scratch;
    const Matrix dhidden = scratch(saved.rows, saved.columns);
    contract.backward(saved, dy, dhidden);
    relu_backward(saved, dhidden);
    expand.backward(x, dhidden, dx);
  }
};

// One thread's view of a sublayer. The output may be the input.
template <class Branch>
struct Sublayer {
  const Call& call;
  const LayerNorm norm;
  const Branch branch;
  const Dropout dropout;

  Sublayer(const Call& call, Parameters parameters, Scratch& scratch)
      : call(call), norm(parameters, call.width), branch(parameters, scratch, call),
        dropout(call.dropout, call.seed) {}

  void operator()(Int sequence) const {
    const Int width = call.width, first = call.bounds[sequence];
    const auto own = [&](float* all, Int columns) { return call.rows_of(sequence, all, columns); };
    Scratch scratch;
    const Matrix x = own(call.input, width), normed = scratch(x.rows, width),
                 moments = scratch(2, whole_vectors(x.rows)), f = scratch(x.rows, width),
                 saved = call.saved ? own(call.saved, call.saved_width) : scratch(x.rows, call.saved_width);
    const Dropout drop = dropout;
    norm.forward(x, normed, moments);
    if (!call.parameter_grads) {
      const Matrix y = own(call.output, width);
      branch.forward(normed, saved, f, sequence);
      each_vector(y, [=](Int r, Int c) {
        *y.vec(r, c) = *x.vec(r, c) + drop(*f.vec(r, c), (first + r) * width + c);
      });
    } else {
      const Matrix dy = own(call.output_grad, width), dnormed = scratch(x.rows, width);
      each_vector(f, [=](Int r, Int c) { *f.vec(r, c) = drop(*dy.vec(r, c), (first + r) * width + c); });
      branch.backward(normed, saved, f, dnormed, sequence);
      norm.backward(x, moments, dnormed, dy, own(call.input_grad, width));
    }
  }
};

// What takes one sequence through the call's sublayer, for as long as `scratch` lives.
inline std::function<void(Int)> prepared(const Call& call, Scratch& scratch) {
  float* grads = call.parameter_grads;
  const Parameters own{call.parameters, grads ? grads + omp_get_thread_num() * call.parameter_count : nullptr};
  switch (call.kind) {
    case 0: return Sublayer<Convolution>(call, own, scratch);
    case 1: return Sublayer<SelfAttention<false>>(call, own, scratch);
    case 2: return Sublayer<FeedForward>(call, own, scratch);
    default: return Sublayer<SelfAttention<true>>(call, own, scratch);
  }
}

// Adds the (positions, width) signal, if there is one, to the first input, and runs the calls in turn.
extern "C" void forward(const Call* calls, Int count, float* signal) {
  const Call& call = calls[0];
#pragma omp parallel num_threads(call.threads)
  {
    const Precision precision(call.bfloat16);
    Scratch scratch;
    std::vector<std::function<void(Int)>> sublayers;
    for (Int i = 0; i < count; i++) sublayers.push_back(prepared(calls[i], scratch));
    // A batch is sorted by length, and with the longest first the threads end together.
#pragma omp for schedule(dynamic) nowait
    for (Int sequence = call.sequences - 1; sequence >= 0; sequence--) {
      const Matrix x = call.rows_of(sequence, call.input, call.width), added = Matrix::dense(signal, x.rows, x.columns);
      if (signal) each_vector(x, [=](Int r, Int c) { *x.vec(r, c) += *added.vec(r, c); });
      for (const auto& sublayer : sublayers) sublayer(sequence);
    }
  }
}

extern "C" void backward(const Call* call) {
#pragma omp parallel num_threads(call->threads)
  {
    const Precision precision(call->bfloat16);
    Scratch scratch;
    const auto sublayer = prepared(*call, scratch);
    // Each thread sums gradients of its own, over a fixed share of the batch: runs are repeatable.
#pragma omp for schedule(static, 1) nowait
    for (Int sequence = 0; sequence < call->sequences; sequence++) sublayer(sequence);
  }
}

// The backward pass if the call has room for gradients, and otherwise the forward pass.
extern "C" void recurrence(const Recurrence* call) {
#pragma omp parallel for num_threads(call->threads)
  for (Int share = 0; share < call->threads; share++) {
    const Int first = call->sequences * share / call->threads;
    const Lstm lstm{*call, first, call->sequences * (share + 1) / call->threads - first};
    call->gate_grads ? lstm.backward() : lstm.forward();
  }
}

extern "C" int lanes() { return LANES; }

extern "C" int has_bfloat16() { return HAS_PAIRS; }

// What dropout multiplies a sublayer's output by. `out` ends in a spare vector.
extern "C" void output_scales(float* out, Int count, Int rows, Int columns, double rate, Int seed) {
  const Dropout dropout(rate, seed);
  for (Int place = 0; place < count * rows * columns; place += LANES)
    *(Vec*)(out + place) = dropout(Vec{} + 1, place);
}

// Likewise for attention's weights, with a square for each head of each sequence.
extern "C" void weight_scales(float* out, Int heads, Int keys, Int queries, double rate, Int seed) {
  for (Int head = 0; head < heads; head++) {
    Scratch scratch;
    const WeightMask mask(Dropout(rate, seed), head, keys, scratch);
    const Matrix own = Matrix::dense(out + head * keys * queries, keys, queries);
    each_vector(own, [&](Int r, Int c) { *own.vec(r, c) = mask.of_queries(c)(Vec{} + mask.scale, r); });
  }
}

// out = a b, for any sizes and strides.
extern "C" void matmul(const Matrix* out, const Matrix* a, const Matrix* b, Int threads,
                       Int bfloat16) {
  constexpr Int ROWS = 384, DEPTH = 128;
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(threads)
  for (Int row = 0; row < out->rows; row += ROWS)
    for (Int column = 0; column < out->columns; column += PANEL) {
      const Precision precision(bfloat16);
      const Int rows = std::min(ROWS, out->rows - row);
      const Int columns = std::min(PANEL, out->columns - column);
      Scratch scratch;
      const Matrix total = scratch(rows, whole_vectors(columns)),
                   panel = scratch(DEPTH, total.columns);
      clear(total);
      clear(panel);
      for (Int k = 0; k < a->columns; k += DEPTH) {
        const Int depth = std::min(DEPTH, a->columns - k);
        copy(panel, b->rows_from(k, depth).columns_from(column, columns));
        multiply(total, a->rows_from(row, rows).columns_from(k, depth), panel, total);
      }
      copy(out->rows_from(row, rows).columns_from(column, columns), total.columns_from(0, columns));
    }
}
