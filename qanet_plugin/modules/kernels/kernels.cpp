// What Python calls: whole sublayers, x + dropout(f(layernorm(x))), an LSTM and a matrix product.
//
// Sequences lie end to end without padding. A thread takes a sequence through the whole sublayer,
// so everything in between stays in its cache.
#ifdef _OPENMP
#include <omp.h>
#else
inline int omp_get_thread_num() { return 0; }
#endif

#include "attention.h"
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

// `size` is the number of heads. Saves queries, keys and values.
template <bool CAUSAL>
struct SelfAttention {
  const Linear project, combine;
  const Int heads, head_size, longest;
  const Dropout dropout;

  SelfAttention(Parameters& from, Scratch& scratch, const Call& call)
      : project(from, scratch, call.width, 3 * call.width), combine(from, scratch, call.width, call.width),
        heads(call.size), head_size(call.width / call.size), longest(call.longest),
        dropout(call.attention_dropout, call.attention_seed) {}

  // The weights' places are those of a padded (sequence, head, key, query) tensor.
  WeightDropout drop(Int sequence, Int head) const {
    return {dropout, (sequence * heads + head) * longest * longest, longest};
  }

  void forward(const Matrix x, const Matrix saved, const Matrix y, Int sequence) const {
    Scratch scratch;
    const Matrix attended = scratch(x.rows, x.columns);
    project.forward(x, saved);
    for (Int h = 0; h < heads; h++)
      Head(saved, h, head_size, CAUSAL)
          .forward(attended.columns_from(h * head_size, head_size), drop(sequence, h));
    combine.forward(attended, y);
  }
  void backward(const Matrix x, const Matrix saved, const Matrix dy, const Matrix dx, Int sequence) const {
    Scratch scratch;
    const Matrix attended = scratch(x.rows, x.columns), dattended = scratch(x.rows, x.columns),
                 dprojected = scratch(x.rows, 3 * x.columns);
    combine.to_input(dy, dattended);
    for (Int h = 0; h < heads; h++)
      Head(saved, h, head_size, CAUSAL)
          .backward(dattended.columns_from(h * head_size, head_size), Head(dprojected, h, head_size),
                    attended.columns_from(h * head_size, head_size), drop(sequence, h));
    combine.to_parameters(attended, dy);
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

template <class Branch>
void run(const Call& call) {
#pragma omp parallel num_threads(call.threads)
  {
    const Precision precision(call.bfloat16);
    // Each thread sums gradients of its own, over a fixed share of the batch: runs are repeatable.
    float* grads = call.parameter_grads;
    Parameters parameters{call.parameters,
                          grads ? grads + omp_get_thread_num() * call.parameter_count : nullptr};
    Scratch outer;
    const LayerNorm norm(parameters, call.width);
    const Branch branch(parameters, outer, call);
    const Dropout dropout(call.dropout, call.seed);
#pragma omp for schedule(static, 1)
    for (Int sequence = 0; sequence < call.sequences; sequence++) {
      const Int first = call.bounds[sequence], length = call.bounds[sequence + 1] - first;
      const Int width = call.width;
      const auto own = [=](float* all, Int columns) {
        return Matrix::dense(all + first * columns, length, columns);
      };
      Scratch scratch;
      const Matrix x = own(call.input, width), normed = scratch(length, width),
                   moments = scratch(length, 2), f = scratch(length, width),
                   saved = call.saved ? own(call.saved, call.saved_width)
                                      : scratch(length, call.saved_width);
      norm.forward(x, normed, moments);
      if (!grads) {
        const Matrix y = own(call.output, width);
        branch.forward(normed, saved, f, sequence);
        each_vector(y, [=](Int r, Int c) {
          *y.vec(r, c) = *x.vec(r, c) + dropout(*f.vec(r, c), (first + r) * width + c);
        });
      } else {
        const Matrix dy = own(call.output_grad, width), dnormed = scratch(length, width);
        each_vector(f, [=](Int r, Int c) {
          *f.vec(r, c) = dropout(*dy.vec(r, c), (first + r) * width + c);
        });
        branch.backward(normed, saved, f, dnormed, sequence);
        norm.backward(x, moments, dnormed, dy, own(call.input_grad, width));
      }
    }
  }
}

// The backward pass if the call has room for gradients, and otherwise the forward pass.
extern "C" void sublayer(const Call* call) {
  constexpr void (*kinds[])(const Call&) = {run<Convolution>, run<SelfAttention<false>>,
                                            run<FeedForward>, run<SelfAttention<true>>};
  kinds[call->kind](*call);
}

// Likewise.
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

// What dropout multiplies each of the first `count` places by. `out` holds whole vectors.
extern "C" void dropout_scales(float* out, Int count, double rate, Int seed) {
  const Dropout dropout(rate, seed);
  for (Int place = 0; place < count; place += LANES) *(Vec*)(out + place) = dropout(Vec{} + 1, place);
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
