#pragma once

#include "templates/Kit/Ir/Emitter.h"

#include <array>

namespace lanewise {

/// Philox-4x32, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". The i64 `key`
/// gives two words, the low one first.
std::array<Val, 4> philox(const Val &key, std::array<Val, 4> words, int rounds);
/// The same of an i64 `counter`, and two words of 0.
std::array<Val, 4> philox(const Val &key, const Val &counter, int rounds);

} // namespace lanewise
