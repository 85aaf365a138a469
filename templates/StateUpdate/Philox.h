#pragma once

#include "templates/Kit/Ir/Emitter.h"

#include <array>

namespace lanewise {

/// Philox-4x32, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". The i64 `key` and
/// `counter` each give two words, the low one first. The counter's other two are 0.
std::array<Val, 4> philox(const Val &key, const Val &counter, int rounds);

} // namespace lanewise
