#include "tools/reference/Sequence.h"

#include <algorithm>
#include <cmath>

namespace lanewise::reference {

Sequence::Sequence(const Call &call, const Row &row)
    : headDim(call.spec.headDim), vHeadDim(call.spec.vHeadDim) {
  size_t length = row.kvLen;
  keyBlocks.resize((length + blockKeys - 1) / blockKeys * blockKeys * headDim);
  values.reserve(length * vHeadDim);
  for (size_t kv = 0; kv < length; ++kv) {
    std::vector<float> key = loadVector(call.spec.dtype, call.key(row, int64_t(kv)), headDim);
    size_t lane = kv % blockKeys;
    for (size_t d = 0; d < headDim; ++d)
      keyBlocks[(kv - lane) * headDim + d * blockKeys + lane] = key[d];
    keyNorms.push_back(normOf(key));
    std::vector<float> value = loadVector(call.spec.dtype, call.value(row, int64_t(kv)), vHeadDim);
    values.insert(values.end(), value.begin(), value.end());
    float &peak = valuePeaks.emplace_back();
    for (float element : value)
      peak = std::max(peak, std::abs(element));
  }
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
