// A call's tensors and scalars in the form of the C ABI.
#pragma once

#include "python/native/Framework.h"

#include "lanewise/lanewise.h"

#include <vector>

namespace lanewise::python {

/// A dict with the items of `mapping`, which may be null. It is a copy, so that its names and
/// values outlive whatever other threads do to the mapping.
Owned snapshot(PyObject *mapping);

class Scalars {
public:
  /// `mapping` is by name, and may be null.
  explicit Scalars(PyObject *mapping);

  [[nodiscard]] const std::vector<lw_scalar> &list() const { return scalars; }

private:
  Owned dict;
  std::vector<lw_scalar> scalars;
};

class Tensors {
public:
  /// There is room for `count`, and no more may be added.
  Tensors(const Framework &framework, size_t count);
  /// The values of `dict` that are not None. It must outlive this.
  Tensors(const Framework &framework, const Owned &dict);

  /// `name` must outlive this. The result is what the launch will see.
  DLTensor &add(PyObject *name, PyObject *tensor);

  /// That of the first.
  [[nodiscard]] DLDevice device() const;
  /// For a launch on the device's current stream, with no workspace yet.
  [[nodiscard]] lw_arguments with(const Scalars &scalars) const;

private:
  const Framework &framework;
  std::vector<View> views;
  std::vector<lw_tensor> tensors;
};

} // namespace lanewise::python
