// How tensors lie in memory. native.pyi describes each answer.
#pragma once

#include "python/native/Framework.h"

namespace lanewise::python {

bool hasRows(const Framework &framework, PyObject *tensor);
bool isPlain(const Framework &framework, PyObject *value);
Owned layoutOf(const Framework &framework, PyObject *tensors, bool withGradients);

} // namespace lanewise::python
