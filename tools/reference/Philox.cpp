#include "tools/reference/Philox.h"

#include "tools/reference/Element.h"

#include <bit>
#include <cmath>

namespace lanewise::reference {

PhiloxWords philox(PhiloxWords counter, std::array<uint32_t, 2> key, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    uint64_t first = uint64_t{0xD2511F53} * counter[0], second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {uint32_t(second >> 32) ^ counter[1] ^ key[0], uint32_t(second),
               uint32_t(first >> 32) ^ counter[3] ^ key[1], uint32_t(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return counter;
}

uint32_t roundingWord(int64_t seed, int64_t offset, int64_t n, int rounds) {
  int64_t first = offset - n % 4;
  return philox({uint32_t(first), uint32_t(first >> 32), 0, 0},
                {uint32_t(seed), uint32_t(seed >> 32)}, rounds)[n % 4];
}

double roundStochastically(float value, uint32_t word) {
  constexpr uint32_t dropped = (1 << 13) - 1;
  if (!std::isfinite(value))
    return value;
  uint32_t noise = word & dropped;
  if (std::abs(value) < 0x1p-14)
    return std::copysign(std::floor(std::abs(value) * 0x1p24 + noise * 0x1p-13) * 0x1p-24, value);
  // Exact but for overflow.
  return roundTo(DType::F16,
                 std::bit_cast<float>((std::bit_cast<uint32_t>(value) + noise) & ~dropped));
}

} // namespace lanewise::reference
