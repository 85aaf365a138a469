// The random numbers of dropout and of stochastic rounding, and the rounding itself.
#pragma once

#include <array>
#include <cstdint>

namespace lanewise::reference {

using PhiloxWords = std::array<uint32_t, 4>;

/// Philox-4x32, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
PhiloxWords philox(PhiloxWords counter, std::array<uint32_t, 2> key, int rounds);

/// The word of the element in column `n`, which lies `offset` elements into `state`.
uint32_t roundingWord(int64_t seed, int64_t offset, int64_t n, int rounds);

/// The f16 number that `word` rounds `value` to. For one word, it never falls as `value` rises.
double roundStochastically(float value, uint32_t word);

} // namespace lanewise::reference
