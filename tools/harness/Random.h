// Seeded contents for tensors. An element depends on the seed, the name and its place alone, so it
// is the same for any strides and any number of threads.
#pragma once

#include "tools/harness/HostTensor.h"

#include <string_view>

namespace lanewise::harness {

/// Numbered draws, which may be taken in any order.
class RandomStream {
public:
  RandomStream(uint64_t seed, std::string_view name);

  /// In (0, 1).
  double uniform(uint64_t n) const;
  /// In [0, limit).
  int64_t below(int64_t limit, uint64_t n) const;
  double normal(uint64_t n) const;
  /// Stores the draws from `first` on in `count` adjacent elements.
  void storeNormals(DType dtype, std::byte *to, int64_t first, int64_t count,
                    double deviation) const;
  /// Likewise, of numbers that are uniform in [-peak, peak].
  void storeUniforms(DType dtype, std::byte *to, int64_t first, int64_t count, double peak) const;

private:
  uint64_t state;
};

/// Fills a tensor of one axis with 0, 1, 2 and so on, shuffled.
void fillPermutation(const HostTensor &tensor, const RandomStream &random);

/// Normally distributed, with mean 0.
void fillNormal(const HostTensor &tensor, uint64_t seed, std::string_view name,
                double deviation = 1);

/// Floats are normal, and booleans true three times in four. Integers are ids from 0 to 7 that
/// never fall along the last axis, as a document's or a segment's do.
void fillAux(const HostTensor &tensor, uint64_t seed, std::string_view name);

} // namespace lanewise::harness
