#include "python/native/Arguments.h"

namespace lanewise::python {
namespace {

lw_scalar scalarOf(PyObject *name, PyObject *value) {
  lw_scalar scalar{.name = utf8(name)};
  if (PyIndex_Check(value)) {
    int overflow = 0;
    scalar.type = LW_SCALAR_INT;
    scalar.value.i = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow)
      raiseError(PyExc_ValueError, "scalar %R does not fit in 64 bits; it is %R", name, value);
  } else if (PyNumber_Check(value)) {
    scalar.type = LW_SCALAR_FLOAT;
    scalar.value.f = PyFloat_AsDouble(value);
  } else {
    raiseError(PyExc_TypeError, "scalar %R must be a number; it is %R", name, value);
  }
  if (PyErr_Occurred())
    throw Raised();
  return scalar;
}

} // namespace

Owned snapshot(PyObject *mapping) {
  if (mapping && PyDict_CheckExact(mapping))
    return own(PyDict_Copy(mapping));
  Owned dict = own(PyDict_New());
  if (mapping && PyDict_Update(dict.get(), mapping) != 0)
    throw Raised();
  return dict;
}

Scalars::Scalars(PyObject *mapping) : dict(snapshot(mapping)) {
  scalars.reserve(PyDict_Size(dict.get()));
  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dict.get(), &at, &name, &value);)
    scalars.push_back(scalarOf(name, value));
}

Tensors::Tensors(const Framework &framework, size_t count) : framework(framework) {
  // `tensors` points into `views`, which therefore must not move.
  views.reserve(count);
  tensors.reserve(count);
}

Tensors::Tensors(const Framework &framework, const Owned &dict)
    : Tensors(framework, PyDict_Size(dict.get())) {
  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dict.get(), &at, &name, &value);)
    if (value != Py_None)
      add(name, value);
}

DLTensor &Tensors::add(PyObject *name, PyObject *tensor) {
  if (!framework.isTensor(tensor))
    raiseError(PyExc_TypeError, "%R must be a tensor; it is a %R", name, Py_TYPE(tensor));
  DLTensor &viewed = views.emplace_back(framework.view(tensor)).tensor;
  tensors.push_back({utf8(name), &viewed});
  return viewed;
}

DLDevice Tensors::device() const {
  if (views.empty())
    raiseError(PyExc_ValueError, "%s", "a launch needs at least one tensor");
  return views.front().tensor.device;
}

lw_arguments Tensors::with(const Scalars &scalars) const {
  return {.struct_size = sizeof(lw_arguments),
          .tensors = tensors.data(),
          .tensor_count = tensors.size(),
          .scalars = scalars.list().data(),
          .scalar_count = scalars.list().size(),
          .stream = framework.currentStream(device())};
}

} // namespace lanewise::python
