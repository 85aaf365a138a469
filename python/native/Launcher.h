#pragma once

#include "python/native/Framework.h"

namespace lanewise::python {

/// `kernel` is a handle, or a spec to compile for the first tensor's device if need be. `tensors`
/// and `scalars` are mappings by name. `scalars` and `workspace` may be null.
void launch(const Framework &framework, PyObject *kernel, PyObject *tensors, PyObject *scalars,
            PyObject *workspace);

/// With room to align its start.
size_t workspaceSize(const Framework &framework, PyObject *kernel, PyObject *tensors,
                     PyObject *scalars);

} // namespace lanewise::python
