#pragma once

#include "runtime/Devices/Cuda/Driver.h"
#include "runtime/Devices/Device.h"

#include <mutex>

namespace lanewise::cuda {

/// Encodes one of a kernel's tensor maps. It keeps the last, since giving that another address
/// takes the driver a fifth of the time.
class MapEncoder {
public:
  explicit MapEncoder(TensorMap map) : map(std::move(map)) {}

  /// The address, the sizes, the byte strides of all axes but the first, and the box.
  [[nodiscard]] size_t wordCount() const { return 3 * map.sizes.size(); }

  /// Safe from any thread, and neither waits nor allocates.
  void encode(const int64_t *words, EncodedMap &encoded) const;

private:
  [[nodiscard]] bool reuse(const int64_t *words, EncodedMap &encoded) const;

  mutable EncodedMap last{};
  /// Until there is a `last` these are zeros, which no map's sizes are.
  mutable std::array<int64_t, 3 * maxMapRank> lastWords{};
  mutable std::mutex mutex;
  TensorMap map;
};

} // namespace lanewise::cuda
