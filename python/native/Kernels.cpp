#include "python/native/Kernels.h"

#include <list>

namespace lanewise::python {
namespace {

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

} // namespace

void check(lw_status status) {
  if (status != LW_OK)
    raiseError(status == LW_BAD_INPUT ? PyExc_ValueError : PyExc_RuntimeError, "%s",
               lw_last_error());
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

} // namespace lanewise::python
