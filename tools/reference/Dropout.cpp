#include "tools/reference/Dropout.h"

#include "tools/reference/Philox.h"

namespace lanewise::reference {
namespace {

constexpr int dropoutRounds = 10;

} // namespace

Dropout::Dropout(const Spec &spec, const Views &tensors, const Row &row)
    : q(uint32_t(row.q)), h(uint32_t(row.h)) {
  if (!hasDropout(spec))
    return;
  const auto rate = float(spec[key::dropout]);
  threshold = uint32_t(std::floor(double(rate) * 65536 + 0.5));
  scale = 1 / (1 - rate);
  const View &words = tensors.at("dropout_seed");
  const int64_t seed = words.integer({0}), offset = words.integer({1});
  const PhiloxWords mixed = philox({uint32_t(offset), uint32_t(offset >> 32), uint32_t(row.b), 0},
                                   {uint32_t(seed), uint32_t(seed >> 32)}, dropoutRounds);
  rowKey = {mixed[0], mixed[1]};
}

float Dropout::factor(int64_t kv) const {
  if (threshold == 0)
    return scale;
  const uint32_t word =
      philox({uint32_t(kv) & ~24U, q & ~8U, h, 0}, rowKey, dropoutRounds)[kv / 8 % 4];
  const uint32_t draw = (q & 8) != 0 ? word >> 16 : word & 0xffff;
  return draw >= threshold ? scale : 0;
}

} // namespace lanewise::reference
