// What the functions of the C ABI share. Those that need the compiler are in api/.
#pragma once

#include "lanewise/lanewise.h"
#include "runtime/Launch/Executable.h"

struct lw_kernel : lanewise::Executable {
  using Executable::Executable;
};

namespace lanewise {

/// Makes the exception being handled this thread's last error, and returns its status.
lw_status reportException() noexcept;

template <typename Body> lw_status guarded(const Body &body) noexcept {
  try {
    body();
    return LW_OK;
  } catch (...) {
    return reportException();
  }
}

void requirePointer(const void *pointer, const char *name);

/// A caller built against a later header passes a longer struct. That is fine while the fields we
/// do not know are zero; any other value asks for something that would be ignored.
void checkStructSize(const void *given, size_t givenSize, size_t knownSize, const char *name);

} // namespace lanewise
