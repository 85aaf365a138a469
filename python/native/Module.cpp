// The module _lanewise.native. native.pyi describes its functions.
#include "python/native/Exit.h"
#include "python/native/Handles.h"
#include "python/native/Launcher.h"
#include "python/native/Layouts.h"
#include "python/native/ModInputs.h"
#include "python/native/Replay.h"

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
  surviveDaemonThreads();
  return share(Py_None);
}

Owned bindRules(Values values) {
  boundRules = new InputRules(values[0]);
  return share(Py_None);
}

/// Null for an argument that is left out or None.
PyObject *optional(Values values, size_t place) {
  return place < values.size() && values[place] != Py_None ? values[place] : nullptr;
}

DLDevice deviceOf(PyObject *tensor) { return framework().view(tensor).tensor.device; }

Owned listInputs(Values values) {
  return modInputs(framework(), require(boundRules), values[0], optional(values, 1));
}

Owned bundle(Values values) { return openBundle(values[0]); }

Owned load(Values values) { return loadKernel(values[0], values[1], deviceOf(values[2])); }

Owned compileSpec(Values values) {
  return compileKernel(values[0], deviceOf(values[1]), values[2], values[3], values[4],
                       values[5] == Py_True);
}

Owned workspace(Values values) {
  return own(PyLong_FromSize_t(workspaceSize(framework(), values[0], values[1], values[2])));
}

Owned launchKernel(Values values) {
  launch(framework(), values[0], values[1], optional(values, 2), optional(values, 3));
  return share(Py_None);
}

Owned prepare(Values values) {
  return prepareReplay(framework(), values[0], values[1], values[2], values[3], values[4]);
}

Owned replay(Values values) { return runReplay(framework(), values[0], values[1]); }

Owned layout(Values values) { return layoutOf(framework(), values[0], values[1] == Py_True); }

Owned rows(Values values) { return truth(hasRows(framework(), values[0])); }

Owned plain(Values values) { return truth(isPlain(framework(), values[0])); }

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
  static std::array methods = {method<bindFramework, 4>("bind"),
                               method<bundle, 1>("open_bundle"),
                               method<load, 3>("load"),
                               method<compileSpec, 6>("compile"),
                               method<workspace, 3>("workspace_size"),
                               method<launchKernel, 2, 4>("launch"),
                               method<prepare, 5>("prepare"),
                               method<replay, 2>("replay"),
                               method<layout, 2>("layout"),
                               method<rows, 1>("has_rows"),
                               method<plain, 1>("plain"),
                               method<bindRules, 1>("bind_rules"),
                               method<listInputs, 1, 2>("mod_inputs"),
                               method<version, 0>("version"),
                               PyMethodDef{}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_lanewise.native", nullptr, -1,
                                   methods.data()};
  return PyModule_Create(&definition);
}
