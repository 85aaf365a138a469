#pragma once

namespace lanewise {

/// Runs `work` on each thread of the caller's OpenMP team, if the process has OpenMP and that team
/// has from `least` to `most` threads; otherwise gives false. Between PyTorch's operations those
/// threads spin, and would take the processors from any others.
bool runOnOpenMpTeam(int least, int most, void (*work)(void *), void *argument);

} // namespace lanewise
