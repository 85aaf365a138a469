#pragma once

#include "tools/reference/Call.h"

#include <cstddef>
#include <span>
#include <vector>

namespace lanewise::reference {

/// The keys and values that one kv head of one batch row offers, copied out of whatever layout
/// holds them. Float32 holds every storage type exactly; an e4m3 cache is dequantised into it.
class Sequence {
public:
  /// Keys are stored in blocks of this many, so that dot products run across keys.
  static constexpr size_t blockKeys = 128;

  Sequence(const Call &call, const Row &row);
  /// With no keys yet. The caller adds just those that one query attends to.
  explicit Sequence(const Spec &spec)
      : isChosen(true), headDim(spec[key::headDim]), vHeadDim(spec[key::vHeadDim]) {}

  /// Adds key `kv` of the row's kv head.
  void add(const Call &call, const Row &row, int64_t kv);
  void add(int64_t position, const std::vector<float> &key, std::span<const float> value);

  size_t size() const { return positions.size(); }
  /// What a mod knows as `kv`, for `count` keys from `first` on.
  std::span<const int64_t> positionsOf(size_t first, size_t count) const {
    return std::span(positions).subspan(first, count);
  }

  /// Element `d` of each key of the block that starts at key `first`.
  const float *keys(size_t first, size_t d) const {
    return &keyBlocks[first * headDim + d * blockKeys];
  }
  double keyNorm(size_t kv) const { return keyNorms[kv]; }
  const float *value(size_t kv) const { return &values[kv * vHeadDim]; }
  /// The largest magnitude in `value(kv)`.
  float valueMax(size_t kv) const { return valueMaxima[kv]; }

  bool isChosen = false; ///< Whether no built-in mask is left to apply.

private:
  size_t headDim, vHeadDim;
  Dims positions;
  std::vector<float> keyBlocks, values, valueMaxima;
  std::vector<double> keyNorms;
};

/// `count` adjacent elements.
std::vector<float> loadVector(DType type, const std::byte *first, size_t count);

/// The Euclidean length.
double normOf(const std::vector<float> &vector);

} // namespace lanewise::reference
