#pragma once

#include "python/native/Objects.h"

#include "lanewise/lanewise.h"

namespace lanewise::python {

/// Raises the last error of the C ABI, unless `status` is LW_OK.
void check(lw_status status);

struct Compiled {
  /// Lets other threads run: a GPU launch can block too, when the driver's queue is full.
  [[nodiscard]] lw_status launch(const lw_arguments &arguments) const {
    return unlocked([&] { return lw_launch(kernel, &arguments); });
  }

  DLDevice device;
  lw_kernel *kernel;
  bool hasNeededWorkspace = false;
};

/// Compiles `spec` for `device` once. The result stays until the process ends.
Compiled &compile(PyObject *spec, DLDevice device);

} // namespace lanewise::python
