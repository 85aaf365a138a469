#pragma once

#include "tools/reference/Call.h"

#include <functional>
#include <memory>
#include <span>

namespace lanewise::harness {

using reference::Dims;
using reference::Scalars;

/// A view with its memory, which copies share. New memory is all 0xFF bytes, which are NaN in every
/// float type, and has a guard band at each end.
class HostTensor : public reference::View {
public:
  HostTensor() = default;
  /// Row-major and dense. Sizes that memory cannot hold are bad input.
  HostTensor(DType dtype, const Dims &shape);
  /// Starts `offset` elements past an address aligned to 256 bytes. No stride is negative.
  HostTensor(DType type, Dims sizes, Dims steps, int64_t offset = 0);

  /// The same layout and contents in new memory.
  HostTensor clone() const;
  /// Another view of this memory, which starts `offset` elements past this one and must fit.
  HostTensor view(Dims sizes, Dims steps, int64_t offset = 0) const;
  /// This view, in the memory of a clone of any view that shares memory with it.
  HostTensor movedTo(const HostTensor &cloned) const;
  bool sharesMemory(const HostTensor &other) const { return storage == other.storage; }

  int64_t count() const;
  /// All of the memory: elements, padding and guard bands.
  std::span<std::byte> memory() const { return {storage.get(), storageBytes}; }

  /// Gets an element's index, and its place in row-major order.
  using Generator = std::function<double(const Dims &, int64_t)>;
  /// Sets each element, from several threads. An axis of stride 0 is set at index 0 alone.
  void generate(const Generator &generator) const;
  void fill(double value) const;
  void poison() const;

  /// The offset in bytes from `data` of the first byte of the memory that differs from a clone's.
  std::optional<int64_t> firstDifference(const HostTensor &cloned) const;

private:
  void forEach(const std::function<void(const Dims &, int64_t, std::byte *)> &visit) const;
  void allocateStorage(int64_t bytes);

  std::shared_ptr<std::byte> storage;
  size_t storageBytes = 0;
};

using Tensors = std::map<std::string, HostTensor>;

reference::Views viewsOf(const Tensors &tensors);
/// The sum of their `bytes`.
double bytesIn(const Tensors &tensors);

/// Copies the memory of the tensors `names`. Tensors that share memory still do afterwards.
Tensors cloneTensors(Tensors tensors, const std::vector<std::string> &names);

Dims denseStrides(const Dims &shape);

/// `a * b + c` of sizes. Overflow is bad input.
int64_t checkedSize(int64_t a, int64_t b, int64_t c = 0);

} // namespace lanewise::harness
