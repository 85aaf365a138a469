// Kernels and bundles that Python owns, as capsules. native.pyi describes the arguments.
#pragma once

#include "python/native/Framework.h"

namespace lanewise::python {

Owned openBundle(PyObject *path);
Owned loadKernel(PyObject *bundle, PyObject *name, DLDevice device);
Owned compileKernel(PyObject *spec, DLDevice device, PyObject *origin, PyObject *schedule,
                    PyObject *bundles, bool bundlesOnly);

} // namespace lanewise::python
