#pragma once

#include "tools/reference/Call.h"

#include <array>

namespace lanewise::reference {

/// Which of one row's weights dropout keeps.
class Dropout {
public:
  Dropout(const Spec &spec, const Views &tensors, const Row &row);

  /// What the weight of key `kv` is multiplied by: 0, or 1 / (1 - rate).
  float factor(int64_t kv) const;

private:
  uint32_t q, h;
  uint32_t threshold = 0;
  float scale = 1;
  std::array<uint32_t, 2> rowKey{};
};

} // namespace lanewise::reference
