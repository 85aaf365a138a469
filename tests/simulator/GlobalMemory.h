#pragma once

#include "tools/reference/View.h"

#include <span>

namespace lanewise::simulator {

/// The bytes that a launch may touch. The model's addresses are the host's.
class GlobalMemory {
public:
  /// Opens a view's elements, but not the gaps between them. Views may overlap.
  void declare(const std::string &name, const reference::View &view, bool written);
  void beginKernel();

  /// These fault on a byte that is not open to them. `alignment` is a power of two.
  void read(uint64_t address, void *to, size_t bytes, size_t alignment) const;
  void write(uint64_t address, const void *from, size_t bytes);
  /// A read that the compiler may move, so the running kernel must not have written the bytes.
  void readInvariant(uint64_t address, void *to, size_t bytes) const;

  /// While this is set, an earlier kernel may still be using the written tensors.
  bool early = false;

private:
  enum Right : uint8_t { Readable = 1, Writable = 2, Unchanged = 4 };

  struct Tensor {
    std::string name;
    uint64_t start = 0;
    std::vector<uint8_t> rights; ///< Of each byte up to the last element's end.

    /// Empty unless all the bytes are within `rights`.
    [[nodiscard]] std::span<const uint8_t> rightsAt(uint64_t address, size_t bytes) const;
  };

  [[nodiscard]] bool allows(uint64_t address, size_t bytes, Right right) const;
  void requireOrder(uint64_t address, size_t bytes) const;
  /// "byte 12 of 'q'", by the nearest tensor.
  [[nodiscard]] std::string describe(uint64_t address) const;

  std::vector<Tensor> tensors;
  std::vector<std::span<uint8_t>> changed;
};

} // namespace lanewise::simulator
