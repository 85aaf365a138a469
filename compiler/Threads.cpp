#include "compiler/Threads.h"

#include "runtime/Error.h"

#include "llvm/Support/ErrorHandling.h"

#include <future>
#include <mutex>
#include <pthread.h>
#include <unistd.h>
#include <vector>

namespace lanewise {
namespace {

constexpr size_t stackBytes = size_t{64} << 20;

struct Task {
  std::function<void()> run;
  /// Null, or the exception that ended the task.
  std::promise<std::exception_ptr> outcome;
  pthread_t thread{};
  bool joinable = false;

  void fail(const std::string &message) {
    joinable = false;
    // The task may be freed as soon as its outcome is known.
    auto promise = std::move(outcome);
    promise.set_value(std::make_exception_ptr(Error(Error::Kind::Internal, message)));
  }
};

Task *&currentTask() {
  thread_local Task *task = nullptr;
  return task;
}

/// LLVM exits if this returns, and its frames cannot be unwound.
void onFatalError(void *, const char *reason, bool) {
  if (currentTask() == nullptr)
    return;
  currentTask()->fail(std::string("LLVM failed: ") + reason);
  while (true)
    pause();
}

void *runTask(void *argument) {
  Task &task = *static_cast<Task *>(argument);
  currentTask() = &task;
  task.joinable = true;
  std::exception_ptr error;
  try {
    task.run();
  } catch (...) {
    error = std::current_exception();
  }
  task.outcome.set_value(error);
  return nullptr;
}

void start(Task &task) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  if (const int error = pthread_create(&task.thread, &attributes, runTask, &task))
    task.fail("cannot start a thread: " + std::generic_category().message(error));
  pthread_attr_destroy(&attributes);
}

} // namespace

void runOnThreads(size_t count, const std::function<void(size_t)> &job) {
  static std::once_flag installed;
  std::call_once(installed, [] { llvm::install_fatal_error_handler(onFatalError); });

  std::vector<Task> tasks(count);
  std::vector<std::future<std::exception_ptr>> outcomes;
  outcomes.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    tasks[i].run = [&job, i] { job(i); };
    outcomes.push_back(tasks[i].outcome.get_future());
  }
  for (Task &task : tasks)
    start(task);

  std::exception_ptr first;
  for (size_t i = 0; i < count; ++i) {
    const std::exception_ptr error = outcomes[i].get();
    if (tasks[i].joinable)
      pthread_join(tasks[i].thread, nullptr);
    if (!first)
      first = error;
  }
  if (first)
    std::rethrow_exception(first);
}

} // namespace lanewise
