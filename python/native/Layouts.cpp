#include "python/native/Layouts.h"

#include "python/native/Key.h"

#include <algorithm>

namespace lanewise::python {
namespace {

/// The most that a kernel asks of an address.
constexpr int widestAlignment = 16;

uintptr_t addressOf(const DLTensor &tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

bool isNegated(PyObject *tensor) {
  static PyObject *const isNeg = intern("is_neg").release();
  return own(PyObject_CallMethodObjArgs(tensor, isNeg, nullptr)).get() != Py_False;
}

bool requiresGradients(PyObject *tensor) {
  static PyObject *const requiresGrad = intern("requires_grad").release();
  return own(PyObject_GetAttr(tensor, requiresGrad)).get() != Py_False;
}

/// False for a tensor that DLPack cannot show, such as a meta, sparse or nested one.
bool addLayout(const Framework &framework, PyObject *tensor, Key &key) {
  View view;
  try {
    view = framework.view(tensor);
  } catch (const Raised &) {
    if (!PyErr_ExceptionMatches(PyExc_Exception))
      throw;
    PyErr_Clear();
    return false;
  }
  const DLTensor &viewed = view.tensor;
  key.add(viewed.device, viewed.dtype, addressOf(viewed) % widestAlignment);
  key.addAll(viewed.shape, viewed.ndim);
  key.addAll(viewed.strides, viewed.strides ? viewed.ndim : 0);
  return true;
}

} // namespace

bool hasRows(const Framework &framework, PyObject *tensor) {
  const View view = framework.view(tensor);
  const DLTensor &viewed = view.tensor;
  const int64_t bytes = viewed.dtype.bits / 8;
  int64_t alignment = viewed.dtype.code == e4m3Code ? 8 : widestAlignment;
  if (viewed.device.device_type == kDLCPU)
    alignment = std::max<int64_t>(bytes, 1);
  bool suits = addressOf(viewed) % alignment == 0;
  for (int axis = 0; viewed.strides && axis < viewed.ndim; ++axis) {
    const int64_t stride = viewed.strides[axis];
    if (viewed.shape[axis] > 1)
      suits &= axis == viewed.ndim - 1 ? stride == 1 : stride * bytes % alignment == 0;
  }
  return suits;
}

bool isPlain(const Framework &framework, PyObject *value) {
  static PyObject *const isMeta = intern("is_meta").release();
  if (framework.isBaseTensor(value))
    return own(PyObject_GetAttr(value, isMeta)).get() == Py_False && !isNegated(value);
  if (!PyTuple_CheckExact(value) && !PyList_CheckExact(value))
    return !framework.isTensor(value);
  for (Py_ssize_t i = 0; i < PySequence_Size(value); ++i)
    if (!isPlain(framework, own(PySequence_GetItem(value, i)).get()))
      return false;
  return true;
}

Owned layoutOf(const Framework &framework, PyObject *tensors, bool withGradients) {
  const Py_ssize_t count = PyTuple_Size(tensors);
  if (count < 0)
    throw Raised();
  Key key;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject *tensor = PyTuple_GetItem(tensors, i);
    Py_ssize_t first = 0;
    while (PyTuple_GetItem(tensors, first) != tensor)
      ++first;
    key.add(tensor == Py_None ? -1 : first);
    if (tensor == Py_None || first < i)
      continue;
    if (!framework.isBaseTensor(tensor) || (withGradients && requiresGradients(tensor)) ||
        isNegated(tensor) || !addLayout(framework, tensor, key))
      return share(Py_None);
  }
  return key.bytes();
}

} // namespace lanewise::python
