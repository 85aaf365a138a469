#include "python/native/Layouts.h"

#include <algorithm>

namespace lanewise::python {
namespace {

uintptr_t addressOf(const DLTensor &tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

bool isNegated(PyObject *tensor) {
  static PyObject *const isNeg = intern("is_neg").release();
  return own(PyObject_CallMethodObjArgs(tensor, isNeg, nullptr)).get() != Py_False;
}

} // namespace

bool hasRows(const Framework &framework, PyObject *tensor) {
  const View view = framework.view(tensor);
  const DLTensor &viewed = view.tensor;
  const int64_t bytes = viewed.dtype.bits / 8;
  int64_t alignment = viewed.dtype.code == e4m3Code ? 8 : 16;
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

} // namespace lanewise::python
