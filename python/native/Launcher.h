#pragma once

#include "python/native/Framework.h"

namespace lanewise::python {

/// Compiles `spec` for the first tensor's device if need be, and launches it on that device's
/// current stream. `tensors` and `scalars` are mappings by name, and `scalars` may be null.
void launch(const Framework &framework, PyObject *spec, PyObject *tensors, PyObject *scalars);

} // namespace lanewise::python
