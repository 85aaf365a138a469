#include "python/native/Framework.h"

#include "lanewise/lanewise.h"

namespace lanewise::python {

// The layouts of DLPack 1.2, which the system's header may be too old to declare.

/// DLManagedTensorVersioned.
struct VersionedTensor {
  uint32_t major, minor;
  void *context;
  void (*deleter)(VersionedTensor *);
  uint64_t flags;
  DLTensor tensor;
};

/// DLPackExchangeAPI. Each function returns 0 on success.
struct ExchangeTable {
  uint32_t major, minor;
  const ExchangeTable *older;
  int (*allocate)(DLTensor *prototype, VersionedTensor **out, void *errorContext,
                  void (*setError)(void *context, const char *kind, const char *message));
  void *exportOwned, *importOwned;
  int (*view)(void *object, DLTensor *out);
  int (*currentStream)(DLDeviceType type, int32_t index, void **out);
};

namespace {

const ExchangeTable *findTable(PyObject *exchange) {
  constexpr const char *name = "dlpack_exchange_api";
  const auto *table = PyCapsule_IsValid(exchange, name)
                          ? static_cast<const ExchangeTable *>(PyCapsule_GetPointer(exchange, name))
                          : nullptr;
  while (table && table->major != 1)
    table = table->older;
  if (!table || !table->view)
    raiseError(PyExc_ImportError, "%s",
               "this PyTorch has no DLPack exchange table; run: pip install 'torch>=2.10'");
  return table;
}

/// PyTorch's ROCm builds call an AMD card "cuda" too, except in DLPack.
bool isGpu(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLROCM;
}

} // namespace

void *alignedStart(const DLTensor &tensor) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  return reinterpret_cast<void *>((start + LW_WORKSPACE_ALIGNMENT - 1) / LW_WORKSPACE_ALIGNMENT *
                                  LW_WORKSPACE_ALIGNMENT);
}

Framework::Framework(PyObject *tensorType, PyObject *parameterType, PyObject *exchange,
                     PyObject *allocator)
    : tensorType(share(tensorType)), parameterType(share(parameterType)),
      allocator(share(allocator)), table(findTable(exchange)) {}

View Framework::view(PyObject *tensor) const {
  View result{.owner = share(tensor)};
  if (table->view(tensor, &result.tensor) != 0)
    throw Raised();
  return result;
}

void *Framework::currentStream(DLDevice device) const {
  void *stream = nullptr;
  if (isGpu(device) && table->currentStream(device.device_type, device.device_id, &stream) != 0)
    throw Raised();
  return stream;
}

Memory Framework::allocate(size_t bytes, DLDevice device) const {
  auto size = static_cast<int64_t>(bytes + LW_WORKSPACE_ALIGNMENT);
  DLTensor prototype{.device = device, .ndim = 1, .dtype = {kDLUInt, 8, 1}, .shape = &size};
  VersionedTensor *made = nullptr;
  // The table tells of a failure only in words. The allocator then raises the library's own error,
  // which callers catch to recover from running out of memory.
  const auto dropError = [](void *, const char *, const char *) {};
  if (table->allocate(&prototype, &made, nullptr, dropError) == 0)
    return {alignedStart(made->tensor), std::shared_ptr<void>(made, [](VersionedTensor *owned) {
              if (owned->deleter)
                owned->deleter(owned);
            })};
  const int gpu = isGpu(device) ? device.device_id : -1;
  const Owned tensor =
      own(PyObject_CallFunction(allocator.get(), "Li", static_cast<long long>(size), gpu));
  View viewed = view(tensor.get());
  return {alignedStart(viewed.tensor), std::move(viewed.owner)};
}

} // namespace lanewise::python
