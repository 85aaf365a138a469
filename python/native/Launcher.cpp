#include "python/native/Launcher.h"

#include "lanewise/lanewise.h"

#include <list>
#include <vector>

namespace lanewise::python {
namespace {

void check(lw_status status) {
  if (status != LW_OK)
    raiseError(status == LW_BAD_INPUT ? PyExc_ValueError : PyExc_RuntimeError, "%s",
               lw_last_error());
}

struct Compiled {
  DLDevice device;
  lw_kernel *kernel;
  bool hasNeededWorkspace = false;
};

/// The kernels of a spec, which stay until the process ends. The interpreter's lock guards them.
std::list<Compiled> *kernelsOf(PyObject *spec, bool create) {
  // A dict, because a str remembers its hash.
  static PyObject *const bySpec = own(PyDict_New()).release();
  if (PyObject *found = PyDict_GetItem(bySpec, spec))
    return static_cast<std::list<Compiled> *>(PyCapsule_GetPointer(found, nullptr));
  if (!create)
    return nullptr;
  auto kernels = std::make_unique<std::list<Compiled>>();
  if (PyDict_SetItem(bySpec, spec, own(PyCapsule_New(kernels.get(), nullptr, nullptr)).get()) != 0)
    throw Raised();
  return kernels.release();
}

Compiled *find(PyObject *spec, DLDevice device) {
  if (auto *kernels = kernelsOf(spec, /*create=*/false))
    for (Compiled &compiled : *kernels)
      if (compiled.device.device_type == device.device_type &&
          compiled.device.device_id == device.device_id)
        return &compiled;
  return nullptr;
}

Compiled &compile(PyObject *spec, DLDevice device) {
  if (Compiled *known = find(spec, device))
    return *known;
  const char *text = utf8(spec);
  lw_kernel *kernel = nullptr;
  check(unlocked([&] { return lw_compile(text, device, nullptr, &kernel); }));
  if (Compiled *rival = find(spec, device)) {
    lw_kernel_free(kernel);
    return *rival;
  }
  return kernelsOf(spec, /*create=*/true)->emplace_back(Compiled{device, kernel});
}

/// A copy, so that its names and values outlive whatever other threads do to the mapping.
Owned snapshot(PyObject *mapping) {
  if (mapping && PyDict_CheckExact(mapping))
    return own(PyDict_Copy(mapping));
  Owned dict = own(PyDict_New());
  if (mapping && PyDict_Update(dict.get(), mapping) != 0)
    throw Raised();
  return dict;
}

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

/// A call's tensors and scalars in the form of the C ABI.
class Arguments {
public:
  Arguments(const Framework &framework, PyObject *givenTensors, PyObject *givenScalars)
      : tensorDict(snapshot(givenTensors)), scalarDict(snapshot(givenScalars)) {
    // `tensors` points into `views`, which therefore must not move.
    views.reserve(PyDict_Size(tensorDict.get()));
    tensors.reserve(views.capacity());
    PyObject *name = nullptr, *value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(tensorDict.get(), &at, &name, &value);) {
      if (value == Py_None)
        continue;
      if (!framework.isTensor(value))
        raiseError(PyExc_TypeError, "%R must be a tensor; it is a %R", name, Py_TYPE(value));
      tensors.push_back({utf8(name), &views.emplace_back(framework.view(value)).tensor});
    }
    if (views.empty())
      raiseError(PyExc_ValueError, "%s", "a launch needs at least one tensor");
    scalars.reserve(PyDict_Size(scalarDict.get()));
    for (Py_ssize_t at = 0; PyDict_Next(scalarDict.get(), &at, &name, &value);)
      scalars.push_back(scalarOf(name, value));
  }

  [[nodiscard]] DLDevice device() const { return views.front().tensor.device; }

  [[nodiscard]] lw_arguments on(void *stream) const {
    return {.struct_size = sizeof(lw_arguments),
            .tensors = tensors.data(),
            .tensor_count = tensors.size(),
            .scalars = scalars.data(),
            .scalar_count = scalars.size(),
            .stream = stream};
  }

private:
  Owned tensorDict, scalarDict;
  std::vector<View> views;
  std::vector<lw_tensor> tensors;
  std::vector<lw_scalar> scalars;
};

} // namespace

void launch(const Framework &framework, PyObject *spec, PyObject *tensors, PyObject *scalars) {
  const Arguments given(framework, tensors, scalars);
  Compiled &compiled = compile(spec, given.device());
  lw_arguments arguments = given.on(framework.currentStream(given.device()));
  // A GPU launch can block too, when the driver's queue is full.
  const auto run = [&] { return unlocked([&] { return lw_launch(compiled.kernel, &arguments); }); };

  // Asking for the workspace's size checks every argument a second time. A launch that lacks its
  // workspace is refused before it does anything, so a kernel goes without until that happens.
  if (!compiled.hasNeededWorkspace) {
    if (const lw_status status = run(); status != LW_BAD_INPUT)
      return check(status);
  }
  check(lw_workspace_size(compiled.kernel, &arguments, &arguments.workspace_bytes));
  Memory workspace;
  if (arguments.workspace_bytes > 0) {
    compiled.hasNeededWorkspace = true;
    workspace = framework.allocate(arguments.workspace_bytes, given.device());
    arguments.workspace = workspace.address;
  }
  check(run());
}

} // namespace lanewise::python
