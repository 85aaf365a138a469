#pragma once

#include "python/native/Framework.h"

namespace lanewise::python {

/// What Python decides about the things that a mod reaches. native.pyi describes the fields.
struct InputRules {
  explicit InputRules(PyObject *rules);

  Owned namesOf, stored, pure, function, partial, size, dtype, device;
};

/// A key of all that the tuple of `mods` can read, and a list of the tensors among it; or None.
/// `reads` is a list or null.
Owned modInputs(const Framework &framework, const InputRules &rules, PyObject *mods,
                PyObject *reads);

} // namespace lanewise::python
