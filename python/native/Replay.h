// A launch that is worked out once and repeated on other tensors. native.pyi has the arguments.
#pragma once

#include "python/native/Framework.h"

namespace lanewise::python {

Owned prepareReplay(const Framework &framework, PyObject *spec, PyObject *places, PyObject *scalars,
                    PyObject *makers, PyObject *inputs);

Owned runReplay(const Framework &framework, PyObject *replay, PyObject *inputs);

} // namespace lanewise::python
