#pragma once

#include <pthread.h>
#include <sched.h>

namespace lanewise {

/// The processors for the threads that this thread starts: those that it may run on. Under
/// OMP_PROC_BIND, OpenMP binds a program's first thread to one of its places, and new threads
/// inherit that. A thread that is so bound stands for all the places.
class Processors {
public:
  Processors();

  [[nodiscard]] int count() const;
  /// Lets a new thread run on them all.
  void giveTo(pthread_t thread) const;

private:
  cpu_set_t set{};
  bool widened = false;
};

} // namespace lanewise
