#include "python/native/Handles.h"

#include "python/native/Arguments.h"
#include "python/native/Kernels.h"

namespace lanewise::python {
namespace {

using Bundle = std::unique_ptr<lw_bundle, decltype(&lw_bundle_free)>;

template <typename Obtain> Owned kernelFrom(DLDevice device, const Obtain &obtain) {
  lw_kernel *kernel = nullptr;
  check(unlocked([&] { return obtain(&kernel); }));
  return wrap(std::make_unique<Compiled>(Compiled{device, {kernel, lw_kernel_free}}));
}

} // namespace

Owned openBundle(PyObject *path) {
  char *bytes = nullptr;
  if (PyBytes_AsStringAndSize(path, &bytes, nullptr) != 0)
    throw Raised();
  lw_bundle *bundle = nullptr;
  check(unlocked([&] { return lw_bundle_open(bytes, &bundle); }));
  return wrap(std::make_unique<Bundle>(bundle, lw_bundle_free));
}

Owned loadKernel(PyObject *bundle, PyObject *name, DLDevice device) {
  const lw_bundle *opened = unwrap<Bundle>(bundle).get();
  const char *text = utf8(name);
  return kernelFrom(device,
                    [&](lw_kernel **out) { return lw_bundle_load(opened, text, device, out); });
}

Owned compileKernel(PyObject *spec, DLDevice device, PyObject *origin, PyObject *schedule,
                    PyObject *bundles, bool bundlesOnly) {
  const Scalars overrides(schedule);
  std::vector<lw_setting> settings;
  for (const lw_scalar &field : overrides.list()) {
    if (field.type != LW_SCALAR_INT)
      raiseError(PyExc_TypeError, "the schedule's '%s' must be an integer", field.name);
    settings.push_back({field.name, field.value.i});
  }
  const Owned held = own(PySequence_Tuple(bundles));
  std::vector<const lw_bundle *> searched(PyTuple_Size(held.get()));
  for (Py_ssize_t i = 0; i < std::ssize(searched); ++i)
    searched[i] = unwrap<Bundle>(PyTuple_GetItem(held.get(), i)).get();
  const lw_compile_options options{.struct_size = sizeof(lw_compile_options),
                                   .origin = utf8(origin),
                                   .schedule = settings.data(),
                                   .schedule_count = settings.size(),
                                   .bundles = searched.data(),
                                   .bundle_count = searched.size(),
                                   .bundles_only = bundlesOnly};
  const char *text = utf8(spec);
  return kernelFrom(device,
                    [&](lw_kernel **out) { return lw_compile(text, device, &options, out); });
}

} // namespace lanewise::python
