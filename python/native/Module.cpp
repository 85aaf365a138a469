// The module _lanewise.native. native.pyi describes its functions.
#include "python/native/Launcher.h"
#include "python/native/ModInputs.h"

#include "lanewise/lanewise.h"

#include <array>
#include <span>

namespace lanewise::python {
namespace {

using Values = std::span<PyObject *const>;

/// Never freed, since a call on another thread may be using them.
const Framework *boundFramework = nullptr;
const InputRules *boundRules = nullptr;

template <typename T> const T &require(const T *bound) {
  if (!bound)
    raiseError(PyExc_RuntimeError, "%s", "import lanewise first");
  return *bound;
}

const Framework &framework() { return require(boundFramework); }

Owned truth(bool value) { return share(value ? Py_True : Py_False); }

Owned bindFramework(Values values) {
  boundFramework = new Framework(values[0], values[1], values[2], values[3]);
  return share(Py_None);
}

Owned bindRules(Values values) {
  boundRules = new InputRules(values[0]);
  return share(Py_None);
}

Owned listInputs(Values values) { return modInputs(framework(), require(boundRules), values[0]); }

Owned launchSpec(Values values) {
  launch(framework(), values[0], values[1], values.size() > 2 ? values[2] : nullptr);
  return share(Py_None);
}

Owned hasRows(Values values) {
  const View view = framework().view(values[0]);
  const DLTensor &tensor = view.tensor;
  const int64_t bytes = tensor.dtype.bits / 8;
  int64_t alignment = tensor.dtype.code == e4m3Code ? 8 : 16;
  if (tensor.device.device_type == kDLCPU)
    alignment = std::max<int64_t>(bytes, 1);
  bool suits = (reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset) % alignment == 0;
  for (int axis = 0; tensor.strides && axis < tensor.ndim; ++axis) {
    const int64_t stride = tensor.strides[axis];
    if (tensor.shape[axis] > 1)
      suits &= axis == tensor.ndim - 1 ? stride == 1 : stride * bytes % alignment == 0;
  }
  return truth(suits);
}

bool isPlain(PyObject *value) {
  static PyObject *const isMeta = own(PyUnicode_InternFromString("is_meta")).release();
  static PyObject *const isNeg = own(PyUnicode_InternFromString("is_neg")).release();
  if (framework().isBaseTensor(value))
    return own(PyObject_GetAttr(value, isMeta)).get() == Py_False &&
           own(PyObject_CallMethodObjArgs(value, isNeg, nullptr)).get() == Py_False;
  if (!PyTuple_CheckExact(value) && !PyList_CheckExact(value))
    return !framework().isTensor(value);
  for (Py_ssize_t i = 0; i < PySequence_Size(value); ++i)
    if (!isPlain(own(PySequence_GetItem(value, i)).get()))
      return false;
  return true;
}

Owned plain(Values values) { return truth(isPlain(values[0])); }

Owned version(Values) { return own(PyUnicode_FromString(lw_version())); }

template <Owned (*body)(Values), Py_ssize_t least, Py_ssize_t most>
PyObject *guarded(PyObject *, PyObject *const *values, Py_ssize_t count) {
  try {
    if (count < least || count > most)
      raiseError(PyExc_TypeError, "expected %zd to %zd arguments, not %zd", least, most, count);
    return body({values, static_cast<size_t>(count)}).release();
  } catch (const Raised &) {
    return nullptr;
  } catch (const std::bad_alloc &) {
    return PyErr_NoMemory();
  }
}

template <Owned (*body)(Values), Py_ssize_t least, Py_ssize_t most = least>
PyMethodDef method(const char *name) {
  auto *function = reinterpret_cast<void *>(guarded<body, least, most>);
  return {name, reinterpret_cast<PyCFunction>(function), METH_FASTCALL, nullptr};
}

} // namespace
} // namespace lanewise::python

// NOLINTNEXTLINE(readability-identifier-naming): Python looks for this name.
PyMODINIT_FUNC PyInit_native() {
  using namespace lanewise::python;
  static std::array methods = {
      method<bindFramework, 4>("bind"),   method<launchSpec, 2, 3>("launch"),
      method<hasRows, 1>("has_rows"),     method<plain, 1>("plain"),
      method<bindRules, 1>("bind_rules"), method<listInputs, 1>("mod_inputs"),
      method<version, 0>("version"),      PyMethodDef{}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_lanewise.native", nullptr, -1,
                                   methods.data()};
  return PyModule_Create(&definition);
}
