#include "python/native/Launcher.h"

#include "python/native/Arguments.h"
#include "python/native/Kernels.h"

namespace lanewise::python {

void launch(const Framework &framework, PyObject *spec, PyObject *tensors, PyObject *scalars) {
  const Owned dict = snapshot(tensors);
  Tensors given(framework, PyDict_Size(dict.get()));
  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dict.get(), &at, &name, &value);)
    if (value != Py_None)
      given.add(name, value);
  const DLDevice device = given.device();
  const Scalars numbers(scalars);
  const std::shared_ptr<Compiled> compiled = compile(spec, device);
  lw_arguments arguments = given.with(numbers);

  // Asking for the workspace's size checks every argument a second time. A launch that lacks its
  // workspace is refused before it does anything, so a kernel goes without until that happens.
  if (!compiled->hasNeededWorkspace) {
    if (const lw_status status = compiled->launch(arguments); status != LW_BAD_INPUT)
      return check(status);
  }
  check(lw_workspace_size(compiled->kernel.get(), &arguments, &arguments.workspace_bytes));
  Memory workspace;
  if (arguments.workspace_bytes > 0) {
    compiled->hasNeededWorkspace = true;
    workspace = framework.allocate(arguments.workspace_bytes, device);
    arguments.workspace = workspace.address;
  }
  check(compiled->launch(arguments));
}

} // namespace lanewise::python
