#pragma once

#include <cstddef>
#include <functional>

namespace lanewise {

/// Runs `job(0)` to `job(count - 1)` side by side, each on a thread with a stack deep enough for
/// LLVM, and then rethrows the first one's exception.
void runOnThreads(size_t count, const std::function<void(size_t)> &job);

/// Runs `job` on such a thread. LLVM's frames cannot be unwound, so if it meets a fatal error or
/// runs out of memory, there or on threads that the job starts, this throws an Error at once and
/// leaves the job behind. The job must therefore own all that it uses.
void runDetachable(std::function<void()> job);

/// For an allocation that failed. On a thread of a detachable job, it lets the caller go with an
/// error, pauses, and returns true to have the allocation tried again. So the job ends, and frees
/// its memory and its locks, once there is room.
bool awaitMemory();

} // namespace lanewise
