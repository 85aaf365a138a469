#include "python/native/Kernels.h"

#include <list>
#include <vector>

namespace lanewise::python {
namespace {

/// A process has room for some 65,000 mappings, and a CPU kernel takes about eight.
constexpr size_t maxSpecs = 512;

/// The kernels of the specs that were last asked for. The interpreter's lock guards it.
class Recent {
public:
  std::shared_ptr<Compiled> find(PyObject *spec, DLDevice device) {
    Entry *entry = entryOf(spec);
    if (!entry)
      return nullptr;
    entries.splice(entries.begin(), entries, entry->place);
    for (const std::shared_ptr<Compiled> &compiled : entry->kernels)
      if (compiled->device.device_type == device.device_type &&
          compiled->device.device_id == device.device_id)
        return compiled;
    return nullptr;
  }

  void add(PyObject *spec, const std::shared_ptr<Compiled> &compiled) {
    if (Entry *entry = entryOf(spec)) {
      entry->kernels.push_back(compiled);
      return;
    }
    std::list<Entry> added;
    added.push_back({share(spec), {compiled}});
    added.front().place = added.begin();
    if (PyDict_SetItem(bySpec.get(), spec, own(PyLong_FromVoidPtr(&added.front())).get()) != 0)
      throw Raised();
    entries.splice(entries.begin(), added);
    if (entries.size() <= maxSpecs)
      return;
    if (PyDict_DelItem(bySpec.get(), entries.back().spec.get()) != 0)
      throw Raised();
    entries.pop_back();
  }

private:
  struct Entry {
    Owned spec;
    std::vector<std::shared_ptr<Compiled>> kernels; ///< One for each device.
    std::list<Entry>::iterator place;
  };

  Entry *entryOf(PyObject *spec) const {
    PyObject *address = PyDict_GetItem(bySpec.get(), spec);
    return address ? static_cast<Entry *>(PyLong_AsVoidPtr(address)) : nullptr;
  }

  std::list<Entry> entries;         ///< The latest first.
  Owned bySpec = own(PyDict_New()); ///< A dict, because a str remembers its hash.
};

} // namespace

void check(lw_status status) {
  if (status != LW_OK)
    raiseError(status == LW_BAD_INPUT ? PyExc_ValueError : PyExc_RuntimeError, "%s",
               lw_last_error());
}

std::shared_ptr<Compiled> compile(PyObject *spec, DLDevice device) {
  // Never destroyed, since that would be after the interpreter.
  static Recent &recent = *new Recent;
  if (auto known = recent.find(spec, device))
    return known;
  const char *text = utf8(spec);
  lw_kernel *kernel = nullptr;
  check(unlocked([&] { return lw_compile(text, device, nullptr, &kernel); }));
  auto compiled = std::make_shared<Compiled>(Compiled{device, {kernel, lw_kernel_free}});
  if (auto rival = recent.find(spec, device))
    return rival;
  recent.add(spec, compiled);
  return compiled;
}

} // namespace lanewise::python
