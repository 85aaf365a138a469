#include "runtime/Devices/Cpu/OpenMp.h"

#include <atomic>
#include <dlfcn.h>
#include <pthread.h>

namespace lanewise {
namespace {

/// The child of a fork would wait for ever for its parent's team.
std::atomic<bool> inChild = false;
[[maybe_unused]] const int teamForkHandler =
    pthread_atfork(nullptr, nullptr, [] { inChild = true; });

template <typename Function> Function *find(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

} // namespace

bool runOnOpenMpTeam(int least, int most, void (*work)(void *), void *argument) {
  // GNU's, LLVM's and Intel's libraries all have these.
  static auto *const parallel =
      find<void(void (*)(void *), void *, unsigned, unsigned)>("GOMP_parallel");
  static auto *const teamSize = find<int()>("omp_get_max_threads");
  static auto *const isNested = find<int()>("omp_in_parallel");
  if (inChild || !parallel || !teamSize || !isNested || isNested() != 0 || teamSize() < least ||
      teamSize() > most)
    return false;
  parallel(work, argument, 0, 0);
  return true;
}

} // namespace lanewise
