#include "python/native/Launcher.h"

#include "python/native/Arguments.h"
#include "python/native/Kernels.h"

#include <algorithm>

namespace lanewise::python {
namespace {

/// `bytes` is a dense vector of them.
void lend(const DLTensor &bytes, lw_arguments &arguments) {
  arguments.workspace = alignedStart(bytes);
  const char *end = static_cast<char *>(bytes.data) + bytes.byte_offset + bytes.shape[0];
  arguments.workspace_bytes =
      std::max<ptrdiff_t>(end - static_cast<char *>(arguments.workspace), 0);
}

} // namespace

size_t workspaceSize(const Framework &framework, PyObject *kernel, PyObject *tensors,
                     PyObject *scalars) {
  const Owned dict = snapshot(tensors);
  const Tensors given(framework, dict);
  const Scalars numbers(scalars);
  const lw_arguments arguments = given.with(numbers);
  size_t bytes = 0;
  check(lw_workspace_size(unwrap<Compiled>(kernel).kernel.get(), &arguments, &bytes));
  return bytes > 0 ? bytes + LW_WORKSPACE_ALIGNMENT : 0;
}

void launch(const Framework &framework, PyObject *kernel, PyObject *tensors, PyObject *scalars,
            PyObject *workspace) {
  const Owned dict = snapshot(tensors);
  const Tensors given(framework, dict);
  const DLDevice device = given.device();
  const Scalars numbers(scalars);
  const auto recent = PyCapsule_CheckExact(kernel) ? nullptr : compile(kernel, device);
  Compiled &compiled = recent ? *recent : unwrap<Compiled>(kernel);
  lw_arguments arguments = given.with(numbers);
  if (workspace) {
    lend(framework.view(workspace).tensor, arguments);
    return check(compiled.launch(arguments));
  }

  // Asking for the workspace's size checks every argument a second time. A launch that lacks its
  // workspace is refused before it does anything, so a kernel goes without until that happens.
  if (!compiled.hasNeededWorkspace) {
    if (const lw_status status = compiled.launch(arguments); status != LW_BAD_INPUT)
      return check(status);
  }
  check(lw_workspace_size(compiled.kernel.get(), &arguments, &arguments.workspace_bytes));
  Memory memory;
  if (arguments.workspace_bytes > 0) {
    compiled.hasNeededWorkspace = true;
    memory = framework.allocate(arguments.workspace_bytes, device);
    arguments.workspace = memory.address;
  }
  check(compiled.launch(arguments));
}

} // namespace lanewise::python
