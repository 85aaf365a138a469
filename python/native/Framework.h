#pragma once

#include "python/native/Objects.h"

#include <dlpack/dlpack.h>

namespace lanewise::python {

/// DLPack 0.6 has no name for it.
constexpr uint8_t e4m3Code = 10;

/// A tensor, and what keeps it valid.
struct View {
  DLTensor tensor{.device = {kDLCPU, 0}};
  Owned owner;
};

/// Device memory, aligned as a workspace must be, that goes back to its allocator with `owner`.
struct Memory {
  void *address = nullptr;
  std::shared_ptr<void> owner;
};

/// The first address in `tensor` at which a workspace may start.
void *alignedStart(const DLTensor &tensor);

struct ExchangeTable;

/// The tensor library, which is called through its DLPack exchange table with no Python in between.
/// native.pyi describes the arguments.
class Framework {
public:
  Framework(PyObject *tensorType, PyObject *parameterType, PyObject *exchange, PyObject *allocator);

  [[nodiscard]] bool isTensor(PyObject *object) const {
    return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject *>(tensorType.get()));
  }
  /// Whether it is a tensor, and of no subclass that could give operations another meaning.
  [[nodiscard]] bool isBaseTensor(PyObject *object) const {
    auto *type = reinterpret_cast<PyObject *>(Py_TYPE(object));
    return type == tensorType.get() || type == parameterType.get();
  }

  [[nodiscard]] View view(PyObject *tensor) const;
  [[nodiscard]] void *currentStream(DLDevice device) const;
  /// The allocator orders its reuse after the work queued on the device's current stream.
  [[nodiscard]] Memory allocate(size_t bytes, DLDevice device) const;

private:
  Owned tensorType, parameterType, allocator;
  const ExchangeTable *table;
};

} // namespace lanewise::python
