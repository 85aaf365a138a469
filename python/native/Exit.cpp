#include "python/native/Exit.h"

#include "python/native/Objects.h"

#include <cstdlib>
#include <dlfcn.h>
#include <exception>
#include <sys/syscall.h>

namespace lanewise::python {
namespace {

std::terminate_handler previous = nullptr;
void *(*currentExceptionType)() = nullptr;

[[noreturn]] void onTerminate() {
  if (!Py_IsInitialized() && !currentExceptionType() && syscall(SYS_gettid) != getpid())
    sleepForGood();
  if (previous)
    previous();
  std::abort();
}

} // namespace

void surviveDaemonThreads() {
  // PyTorch's C++ library, which in the wheel is not the one that this module is linked with.
  void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (!library || currentExceptionType)
    return;
  const auto setTerminate =
      reinterpret_cast<decltype(&std::set_terminate)>(dlsym(library, "_ZSt13set_terminatePFvvE"));
  currentExceptionType =
      reinterpret_cast<void *(*)()>(dlsym(library, "__cxa_current_exception_type"));
  if (setTerminate && currentExceptionType)
    previous = setTerminate(onTerminate);
}

} // namespace lanewise::python
