#include "runtime/Fork.h"

#include <atomic>
#include <chrono>
#include <fcntl.h>
#include <forward_list>
#include <pthread.h>
#include <sys/stat.h>
#include <thread>
#include <unistd.h>
#include <utility>

namespace lanewise {
namespace {

using namespace std::chrono_literals;

// Waits poll, since a child could not use a condition variable that other threads waited on.
constexpr auto pollInterval = 1ms;
constexpr auto longestDelay = 30s;

std::atomic<int> waitingForks = 0;
thread_local int ownDelays = 0;

std::mutex mutex; ///< Guards the rest.
uint64_t depth = 0;
int delays = 0;
std::forward_list<int *> *unshared = nullptr; ///< Never destroyed: threads may outlive `main`.

void beforeFork() {
  const auto deadline = std::chrono::steady_clock::now() + longestDelay;
  ++waitingForks;
  mutex.lock();
  while (delays > ownDelays && std::chrono::steady_clock::now() < deadline) {
    mutex.unlock();
    std::this_thread::sleep_for(pollInterval);
    mutex.lock();
  }
}

void inParent() {
  --waitingForks;
  mutex.unlock();
}

void inChild() {
  waitingForks = 0;
  delays = ownDelays;
  ++depth;
  if (unshared) {
    for (int *number : *unshared)
      close(std::exchange(*number, -1));
    unshared->clear();
  }
  mutex.unlock();
}

[[maybe_unused]] const int forkHandlers = pthread_atfork(beforeFork, inParent, inChild);

} // namespace

std::mutex &forkMutex() { return mutex; }

uint64_t forkDepth() { return depth; }

ForkDelay::ForkDelay() {
  // A waiting fork goes first, or delays that overlap could keep it waiting.
  while (ownDelays == 0 && waitingForks > 0)
    std::this_thread::sleep_for(pollInterval);
  const std::scoped_lock lock(mutex);
  ++delays;
  ++ownDelays;
}

ForkDelay::~ForkDelay() {
  const std::scoped_lock lock(mutex);
  --delays;
  --ownDelays;
}

UnsharedFile::UnsharedFile(const char *path, int flags) {
  const std::scoped_lock lock(mutex);
  if (!unshared)
    unshared = new std::forward_list<int *>;
  unshared->push_front(&number);
  number = open(path, flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

UnsharedFile::~UnsharedFile() {
  const std::scoped_lock lock(mutex);
  unshared->remove(&number);
  if (number >= 0)
    close(number);
}

} // namespace lanewise
