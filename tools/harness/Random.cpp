#include "tools/harness/Random.h"

#include <cmath>
#include <numbers>

namespace lanewise::harness {
namespace {

/// Word `n` of the SplitMix64 stream that starts at `state`.
uint64_t word(uint64_t state, uint64_t n) {
  uint64_t x = state + (n + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// In (0, 1).
double uniform(uint64_t state, uint64_t n) {
  return (double(word(state, n) >> 12) + 0.5) * 0x1p-52;
}

/// Drawing from a table is several times faster than a logarithm and a cosine for each element.
const std::vector<double> &normals() {
  static const std::vector<double> table = [] {
    std::vector<double> values(1 << 16);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] =
          std::sqrt(-2 * std::log(uniform(1, i))) * std::cos(2 * std::numbers::pi * uniform(2, i));
    return values;
  }();
  return table;
}

} // namespace

RandomStream::RandomStream(uint64_t seed, std::string_view name) : state(seed) {
  for (char c : name)
    state = word(state, static_cast<unsigned char>(c));
}

double RandomStream::uniform(uint64_t n) const { return harness::uniform(state, n); }

int64_t RandomStream::below(int64_t limit, uint64_t n) const {
  return int64_t(word(state, n) % limit);
}

double RandomStream::normal(uint64_t n) const { return normals()[word(state, n) >> 48]; }

void RandomStream::storeNormals(DType dtype, std::byte *to, int64_t first, int64_t count,
                                double deviation) const {
  int64_t bytes = bytesOf(dtype);
  for (int64_t i = 0; i < count; ++i)
    reference::storeReal(dtype, to + i * bytes, deviation * normal(first + i));
}

void RandomStream::storeUniforms(DType dtype, std::byte *to, int64_t first, int64_t count,
                                 double peak) const {
  int64_t bytes = bytesOf(dtype);
  for (int64_t i = 0; i < count; ++i)
    reference::storeReal(dtype, to + i * bytes, peak * (2 * uniform(first + i) - 1));
}

void fillPermutation(const HostTensor &tensor, const RandomStream &random) {
  for (int64_t i = 0; i < tensor.shape[0]; ++i) {
    int64_t other = random.below(i + 1, i);
    tensor.set({i}, tensor.get({other}));
    tensor.set({other}, double(i));
  }
}

void fillNormal(const HostTensor &tensor, uint64_t seed, std::string_view name, double deviation) {
  RandomStream random(seed, name);
  tensor.generate([&](const Dims &, int64_t place) { return deviation * random.normal(place); });
}

void fillAux(const HostTensor &tensor, uint64_t seed, std::string_view name) {
  if (isFloat(tensor.dtype))
    return fillNormal(tensor, seed, name);
  RandomStream random(seed, name);
  if (tensor.dtype == DType::Bool)
    return tensor.generate(
        [&](const Dims &, int64_t place) { return random.uniform(place) < 0.75 ? 1 : 0; });
  // An id counts the cuts before it. Each row has its own cuts.
  constexpr int cuts = 7;
  int64_t length = tensor.shape.empty() ? 1 : tensor.shape.back();
  tensor.generate([&](const Dims &, int64_t place) {
    int64_t row = place / length;
    double fraction = (double(place % length) + 0.5) / double(length);
    int id = 0;
    for (int cut = 0; cut < cuts; ++cut)
      id += random.uniform(row * cuts + cut) < fraction ? 1 : 0;
    return id;
  });
}

} // namespace lanewise::harness
