#include "tools/reference/Sequence.h"

#include <algorithm>
#include <cmath>

namespace lanewise::reference {
namespace {

/// A key's vector in the cache "k" or "v". A page outside the cache reads as zeros.
std::vector<float> loadCached(const Call &call, const std::string &name, const Row &row,
                              int64_t kv) {
  const View &cache = call.tensors.at(name);
  const float scale = call.scaleOf(name, row.b, call.kvHeadOf(row), kv);
  const std::byte *slot = call.slot(cache, row.b, call.kvHeadOf(row), kv);
  if (!slot)
    return std::vector<float>(cache.shape.back());
  std::vector<float> vector = loadVector(cache.dtype, slot, cache.shape.back());
  for (float &element : vector)
    element *= scale;
  return vector;
}

} // namespace

Sequence::Sequence(const Call &call, const Row &row)
    : headDim(call.spec[key::headDim]), vHeadDim(call.spec[key::vHeadDim]) {
  keyBlocks.reserve((row.kvLen + blockKeys) * headDim);
  values.reserve(row.kvLen * vHeadDim);
  for (int64_t kv = 0; kv < row.kvLen; ++kv)
    add(call, row, kv);
}

void Sequence::add(const Call &call, const Row &row, int64_t kv) {
  add(kv, loadCached(call, "k", row, kv), loadCached(call, "v", row, kv));
}

void Sequence::add(int64_t position, const std::vector<float> &key, std::span<const float> value) {
  size_t lane = size() % blockKeys, first = size() - lane;
  keyBlocks.resize((first + blockKeys) * headDim);
  for (size_t d = 0; d < headDim; ++d)
    keyBlocks[first * headDim + d * blockKeys + lane] = key[d];
  positions.push_back(position);
  keyNorms.push_back(normOf(key));
  values.insert(values.end(), value.begin(), value.end());
  float &peak = valueMaxima.emplace_back();
  for (float element : value)
    peak = std::max(peak, std::abs(element));
}

std::vector<float> loadVector(DType type, const std::byte *first, size_t count) {
  std::vector<float> vector(count);
  size_t bytes = bytesOf(type);
  for (size_t i = 0; i < count; ++i)
    vector[i] = float(loadReal(type, first + i * bytes));
  return vector;
}

double normOf(const std::vector<float> &vector) {
  double squares = 0;
  for (double element : vector)
    squares += element * element;
  return std::sqrt(squares);
}

} // namespace lanewise::reference
