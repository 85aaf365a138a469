#pragma once

#include <cstddef>
#include <functional>

namespace lanewise {

/// Runs `job(0)` to `job(count - 1)` side by side, each on a thread with a stack deep enough for
/// LLVM, and then rethrows the first one's exception. A fatal error in LLVM, which would end the
/// process, abandons the job's thread and memory and becomes an Error.
void runOnThreads(size_t count, const std::function<void(size_t)> &job);

} // namespace lanewise
