#pragma once

#include "runtime/Devices/Cpu/Processors.h"

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace lanewise {

/// Runs a kernel's blocks on the caller's OpenMP team, or else on the caller's thread and on
/// workers that sleep between launches. Each thread takes the next block when it finishes one.
/// Callers take turns, since one fills the pool.
class ThreadPool {
public:
  using Entry = void (*)(const uint64_t *args, int32_t block, int32_t blocks, void *scratch);

  struct Job {
    Entry entry;
    const uint64_t *args;
    int32_t blocks;
    size_t scratchBytes;
  };

  /// `threads` counts the caller's.
  explicit ThreadPool(int threads) : threads(threads) {}
  ~ThreadPool();

  /// LANEWISE_NUM_THREADS, else the number of this thread's Processors.
  static int defaultSize();
  /// The process's pool. The child of a fork has none of its threads, so it gets a new one.
  static ThreadPool &global();

  [[nodiscard]] int size() const { return threads; }

  /// Allocates only to start the workers, or for more scratch than any earlier job had.
  void run(const Job &job);

private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  bool runOnTeam(const Job &job);
  void startWorkers();
  void serve(size_t index);
  void drain(const Job &job, size_t index);

  const int threads;
  const Processors processors;
  std::mutex turn; ///< Held for a whole `run`.
  std::vector<std::thread> workers;
  std::vector<Line> scratch;
  size_t linesEach = 0;
  std::atomic<int64_t> nextBlock = 0;

  std::mutex mutex; ///< Guards the rest.
  std::condition_variable posted, finished;
  const Job *current = nullptr;
  uint64_t generation = 0;
  int busy = 0;
  bool stopping = false;
};

} // namespace lanewise
