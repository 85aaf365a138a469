#pragma once

#include "tests/simulator/Program.h"

namespace lanewise::simulator {

/// Runs a launch to its end, `cores` blocks at a time. Block b prefers its first warp that can
/// run, its last, or one by a changing random order, as (seed + b) % 3 is 0, 1 or 2.
void runGrid(const Program &program, const Grid &grid, int cores, unsigned seed);

} // namespace lanewise::simulator
