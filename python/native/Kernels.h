#pragma once

#include "python/native/Objects.h"

#include "lanewise/lanewise.h"

namespace lanewise::python {

/// Raises the last error of the C ABI, unless `status` is LW_OK.
void check(lw_status status);

struct Compiled {
  /// Lets other threads run: a GPU launch can block too, when the driver's queue is full.
  [[nodiscard]] lw_status launch(const lw_arguments &arguments) const {
    return unlocked([&] { return lw_launch(kernel.get(), &arguments); });
  }

  DLDevice device;
  std::unique_ptr<lw_kernel, decltype(&lw_kernel_free)> kernel;
  bool hasNeededWorkspace = false;
};

/// Compiles `spec` for `device`, unless it is among the specs that were last asked for.
std::shared_ptr<Compiled> compile(PyObject *spec, DLDevice device);

} // namespace lanewise::python
