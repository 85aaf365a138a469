// The child of a fork has one thread, so whatever the others held would stay held for ever.
#pragma once

#include <cstdint>
#include <mutex>

namespace lanewise {

/// A fork takes this mutex, so the child finds it free and what it guards whole. Hold it briefly.
std::mutex &forkMutex();

/// How many forks lie between the first process and this one. Read it under `forkMutex`.
uint64_t forkDepth();

/// While one lives, a fork in another thread waits, for at most half a minute. It is for code
/// with locks of its own, such as LLVM's.
class ForkDelay {
public:
  ForkDelay();
  ForkDelay(const ForkDelay &) = delete;
  ~ForkDelay();
};

/// A file descriptor that the child of a fork closes, and so does not keep its lock alive.
class UnsharedFile {
public:
  /// As `open`, but a new file is for its owner alone.
  UnsharedFile(const char *path, int flags);
  UnsharedFile(const UnsharedFile &) = delete;
  ~UnsharedFile();

  /// Negative if it could not be opened, and in the child.
  [[nodiscard]] int descriptor() const { return number; }

private:
  int number = -1;
};

} // namespace lanewise
