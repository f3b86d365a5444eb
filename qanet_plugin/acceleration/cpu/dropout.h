// Dropout's masks. Each is a hash of a seed and a place, so the backward pass need not store it.
#pragma once
#include "matrix.h"

struct Dropout {
  uint32_t seed, limit;
  float scale;
  Bits lanes;

  Dropout(double rate, uint32_t seed) : seed(seed), limit(rate * 0x1p32), scale(1 / (1 - rate)) {
    for (Int lane = 0; lane < LANES; lane++) lanes[lane] = lane * 0x9E3779B9u;
  }
  // Of this place and the ones after it.
  Bits hashes(uint32_t place) const {
    Bits hash = lanes + (place * 0x9E3779B9u + seed);
    hash = (hash ^ (hash >> 16)) * 0x85EBCA6Bu;
    return (hash ^ (hash >> 13)) * 0xC2B2AE35u;
  }
  Vec operator()(Vec x, uint32_t place) const { return !limit ? x : hashes(place) >= limit ? x * scale : Vec{}; }
};

// The mask of one head's attention weights, which are too many to hash one by one. Each has the
// product of its query's hash and its key's. The caller multiplies what is kept by `scale`.
class WeightMask {
  typedef uint32_t Word __attribute__((may_alias));
  const Word *queries, *keys;
  const uint32_t limit;

 public:
  const float scale;

  // Head `index` of the batch has 2 * longest places.
  WeightMask(const Dropout& dropout, Int index, Int longest, Scratch& scratch)
      : limit(dropout.limit), scale(dropout.scale) {
    const Matrix both = scratch(2, whole_vectors(longest));
    each_vector(both, [&](Int r, Int c) {
      const Bits hash = dropout.hashes((2 * index + r) * longest + c);
      *both.vec(r, c) = (Vec)((hash ^ (hash >> 16)) | 1);
    });
    queries = (Word*)&both(0, 0), keys = (Word*)&both(1, 0);
  }
  // What zeroes the dropped weights of a key, for a vector of queries.
  auto of_queries(Int first) const {
    return [own = (Bits)*(Vec*)(queries + first), keys = keys, limit = limit](Vec x, Int key) {
      return own * keys[key] >= limit ? x : Vec{};
    };
  }
};

struct NoMask {
  static constexpr float scale = 1;
  auto of_queries(Int) const { return [](Vec x, Int) { return x; }; }
};
