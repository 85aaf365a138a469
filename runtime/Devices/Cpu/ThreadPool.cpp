#include "runtime/Devices/Cpu/ThreadPool.h"

#include "runtime/Devices/Cpu/OpenMp.h"
#include "runtime/Error.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <pthread.h>

namespace lanewise {
namespace {

constexpr int maxThreads = 1024;

/// Never destroyed: a launch may be under way at exit, and a fork's child cannot join the workers.
std::atomic<ThreadPool *> globalPool = nullptr;

[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { globalPool = nullptr; });

} // namespace

int ThreadPool::defaultSize() {
  if (const char *text = std::getenv("LANEWISE_NUM_THREADS"); text && *text) {
    int count = 0;
    const auto [end, error] = std::from_chars(text, text + std::strlen(text), count);
    if (error != std::errc() || *end || count < 1 || count > maxThreads)
      throw badInput(std::string("LANEWISE_NUM_THREADS is '") + text +
                     "'; expected a number from 1 to " + std::to_string(maxThreads));
    return count;
  }
  return std::min(Processors().count(), maxThreads);
}

ThreadPool &ThreadPool::global() {
  ThreadPool *pool = globalPool;
  if (pool)
    return *pool;
  // No lock, which a fork could leave held.
  auto made = std::make_unique<ThreadPool>(defaultSize());
  return globalPool.compare_exchange_strong(pool, made.get()) ? *made.release() : *pool;
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex);
    stopping = true;
  }
  posted.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::run(const Job &job) {
  const std::scoped_lock myTurn(turn);
  const size_t lines = (job.scratchBytes + sizeof(Line) - 1) / sizeof(Line);
  if (lines > linesEach) {
    scratch.resize(lines * threads);
    linesEach = lines;
  }
  nextBlock = 0;
  if (job.blocks == 1 || threads == 1) {
    drain(job, 0);
    return;
  }
  if (runOnTeam(job))
    return;
  startWorkers();
  std::unique_lock lock(mutex);
  current = &job;
  ++generation;
  lock.unlock();
  posted.notify_all();
  drain(job, 0);
  // A worker that has not woken yet is not waited for.
  lock.lock();
  current = nullptr;
  finished.wait(lock, [&] { return busy == 0; });
}

/// A team with a thread for each core will do, though a core may be two processors.
bool ThreadPool::runOnTeam(const Job &job) {
  std::atomic<size_t> joined = 0;
  auto work = [&] { drain(job, joined++); };
  return runOnOpenMpTeam(
      std::max(2, (threads + 1) / 2), threads,
      [](void *own) { (*static_cast<decltype(work) *>(own))(); }, &work);
}

void ThreadPool::startWorkers() {
  try {
    while (workers.size() + 1 < static_cast<size_t>(threads)) {
      workers.emplace_back(&ThreadPool::serve, this, workers.size() + 1);
      processors.giveTo(workers.back().native_handle());
    }
  } catch (const std::system_error &) {
    return; // The threads that did start share the blocks.
  }
}

void ThreadPool::serve(size_t index) {
  uint64_t served = 0;
  std::unique_lock lock(mutex);
  for (;;) {
    posted.wait(lock, [&] { return stopping || (current && generation != served); });
    if (stopping)
      return;
    served = generation;
    const Job &job = *current;
    ++busy;
    lock.unlock();
    drain(job, index);
    lock.lock();
    if (--busy == 0)
      finished.notify_one();
  }
}

void ThreadPool::drain(const Job &job, size_t index) {
  Line *mine = scratch.data() + index * linesEach;
  for (int64_t block = nextBlock++; block < job.blocks; block = nextBlock++)
    job.entry(job.args, static_cast<int32_t>(block), job.blocks, mine);
}

} // namespace lanewise
