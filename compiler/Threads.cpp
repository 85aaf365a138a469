#include "compiler/Threads.h"

#include "runtime/Devices/Cpu/Processors.h"
#include "runtime/Error.h"

#include "llvm/Support/ErrorHandling.h"

#include <condition_variable>
#include <mutex>
#include <new>
#include <pthread.h>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

namespace lanewise {
namespace {

constexpr size_t stackBytes = size_t{64} << 20;
constexpr std::chrono::milliseconds memoryPoll(50);

/// How a detachable job ends for its caller. The first report counts, and none allocates.
class Outcome {
public:
  void finish() { report(nullptr, nullptr); }
  /// Both texts must last.
  void fail(const char *what, const char *why) { report(what, why); }

  /// Whether the job has finished, and is not left behind.
  bool await() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return known; });
    return failure == nullptr;
  }

  [[nodiscard]] Error error() const {
    return {Error::Kind::Internal, std::string(failure) + cause};
  }

private:
  void report(const char *what, const char *why) {
    const std::scoped_lock lock(mutex);
    if (std::exchange(known, true))
      return;
    failure = what;
    cause = why;
    changed.notify_one();
  }

  std::mutex mutex;
  std::condition_variable changed;
  bool known = false;
  const char *failure = nullptr, *cause = nullptr;
};

/// Holds a thread's Outcome. The first use of a `thread_local` in a library may allocate.
const pthread_key_t outcomeKey = [] {
  pthread_key_t key{};
  pthread_key_create(&key, nullptr);
  return key;
}();

Outcome *currentOutcome() { return static_cast<Outcome *>(pthread_getspecific(outcomeKey)); }

/// LLVM ends the process if this returns.
void onFatalError(void *, const char *reason, bool) {
  if (currentOutcome() == nullptr)
    return;
  currentOutcome()->fail("LLVM failed: ", reason);
  while (true)
    pause();
}

void onFailedAllocation(void *, const char *reason, bool) {
  onFatalError(nullptr, reason, false);
  throw std::bad_alloc();
}

/// On other threads it does what `new` does with no handler.
void onFailedNew() {
  if (!awaitMemory())
    throw std::bad_alloc();
}

void installHandlers() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    llvm::install_fatal_error_handler(onFatalError);
    llvm::install_bad_alloc_error_handler(onFailedAllocation);
  });
  if (!std::get_new_handler())
    std::set_new_handler(onFailedNew);
}

/// The loader allocates a library's thread-local variables at a thread's first use of one, and
/// ends the process if it cannot. This is that use, right after an allocation that can wait.
void claimThreadLocals() {
  constexpr size_t enough = size_t{64} << 10;
  void *volatile room = ::operator new(enough, std::nothrow);
  ::operator delete(room);
  thread_local volatile int ours = 0;
  ours = ours + std::uncaught_exceptions();
}

struct Task {
  void start(void *(*entry)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stackBytes);
    startError = pthread_create(&thread, &attributes, entry, argument);
    pthread_attr_destroy(&attributes);
  }

  void run() {
    pthread_setspecific(outcomeKey, outcome);
    try {
      claimThreadLocals();
      processors.giveTo(pthread_self());
      job();
    } catch (...) {
      error = std::current_exception();
    }
  }

  void rethrow() const {
    if (startError != 0)
      throw Error(Error::Kind::Internal, "out of memory or threads while compiling: " +
                                             std::generic_category().message(startError));
    if (error)
      std::rethrow_exception(error);
  }

  std::function<void()> job;
  Outcome *outcome = currentOutcome();
  Processors processors;
  pthread_t thread{};
  int startError = 0;
  std::exception_ptr error;
};

void *runTask(void *task) {
  static_cast<Task *>(task)->run();
  return nullptr;
}

struct Detachable {
  Task task;
  Outcome outcome;
  std::shared_ptr<Detachable> threadsShare;
};

void *runToOutcome(void *argument) {
  const auto detachable = std::move(static_cast<Detachable *>(argument)->threadsShare);
  detachable->task.run();
  pthread_setspecific(outcomeKey, nullptr);
  detachable->outcome.finish();
  return nullptr;
}

} // namespace

void runOnThreads(size_t count, const std::function<void(size_t)> &job) {
  std::vector<Task> tasks(count);
  for (size_t i = 0; i < count; ++i)
    tasks[i].job = [&job, i] { job(i); };
  for (Task &task : tasks)
    task.start(runTask, &task);
  for (const Task &task : tasks)
    if (task.startError == 0)
      pthread_join(task.thread, nullptr);
  for (const Task &task : tasks)
    task.rethrow();
}

void runDetachable(std::function<void()> job) {
  installHandlers();
  const auto detachable = std::make_shared<Detachable>();
  auto &[task, outcome, threadsShare] = *detachable;
  task.job = std::move(job);
  task.outcome = &outcome;
  threadsShare = detachable;
  task.start(runToOutcome, detachable.get());
  if (task.startError != 0) {
    threadsShare.reset();
  } else if (outcome.await()) {
    pthread_join(task.thread, nullptr);
  } else {
    pthread_detach(task.thread);
    throw outcome.error();
  }
  task.rethrow();
}

bool awaitMemory() {
  if (currentOutcome() == nullptr)
    return false;
  currentOutcome()->fail("out of memory", " while compiling");
  std::this_thread::sleep_for(memoryPoll);
  return true;
}

} // namespace lanewise
