#include "tests/simulator/GlobalMemory.h"

#include "tests/simulator/Fault.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lanewise::simulator {
namespace {

void mark(const reference::View &view, size_t axis, uint8_t *first, uint8_t rights) {
  const int64_t bytes = bytesOf(view.dtype);
  if (axis == view.shape.size())
    std::fill_n(first, bytes, rights);
  else if (axis + 1 == view.shape.size() && view.strides[axis] == 1)
    std::fill_n(first, bytes * view.shape[axis], rights);
  else
    for (int64_t i = 0; i < (view.strides[axis] == 0 ? 1 : view.shape[axis]); ++i)
      mark(view, axis + 1, first + i * view.strides[axis] * bytes, rights);
}

} // namespace

void GlobalMemory::declare(const std::string &name, const reference::View &view, bool written) {
  Tensor &tensor = tensors.emplace_back(Tensor{name, reinterpret_cast<uint64_t>(view.data)});
  if (std::ranges::count(view.shape, 0) > 0)
    return;
  int64_t last = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    last += (view.shape[axis] - 1) * view.strides[axis];
  tensor.rights.resize((last + 1) * bytesOf(view.dtype));
  mark(view, 0, tensor.rights.data(), Readable | Unchanged | (written ? Writable : 0));
}

void GlobalMemory::beginKernel() {
  for (const std::span<uint8_t> bytes : changed)
    for (uint8_t &rights : bytes)
      rights |= Unchanged;
  changed.clear();
}

std::span<const uint8_t> GlobalMemory::Tensor::rightsAt(uint64_t address, size_t bytes) const {
  const uint64_t offset = address - start;
  if (offset >= rights.size() || bytes > rights.size() - offset)
    return {};
  return {rights.data() + offset, bytes};
}

bool GlobalMemory::allows(uint64_t address, size_t bytes, Right right) const {
  return std::ranges::any_of(tensors, [&](const Tensor &tensor) {
    uint8_t common = right;
    const auto found = tensor.rightsAt(address, bytes);
    for (const uint8_t rights : found)
      common &= rights;
    return !found.empty() && common != 0;
  });
}

std::string GlobalMemory::describe(uint64_t address) const {
  const auto nearest = std::ranges::min_element(tensors, {}, [&](const Tensor &tensor) {
    const uint64_t end = tensor.start + tensor.rights.size();
    return address < tensor.start ? tensor.start - address : std::max(address + 1, end) - end;
  });
  if (nearest == tensors.end())
    return join("address ", address);
  return join("byte ", int64_t(address - nearest->start), " of '", nearest->name, "', which spans ",
              nearest->rights.size());
}

void GlobalMemory::requireOrder(uint64_t address, size_t bytes) const {
  if (early && allows(address, bytes, Writable))
    fault("missing wait: the previous kernel may still be using ", describe(address));
}

void GlobalMemory::read(uint64_t address, void *to, size_t bytes, size_t alignment) const {
  if (!allows(address, bytes, Readable))
    fault("out of bounds: reads ", bytes, " bytes outside the launch's tensors, at ",
          describe(address));
  if ((address & (alignment - 1)) != 0)
    fault("misaligned: reads ", bytes, " bytes at ", describe(address));
  requireOrder(address, bytes);
  std::memcpy(to, reinterpret_cast<const void *>(address), bytes);
}

void GlobalMemory::readInvariant(uint64_t address, void *to, size_t bytes) const {
  read(address, to, bytes, std::bit_ceil(bytes));
  if (!changed.empty() && !allows(address, bytes, Unchanged))
    fault("reads as constant what this kernel wrote, at ", describe(address));
}

void GlobalMemory::write(uint64_t address, const void *from, size_t bytes) {
  if (!allows(address, bytes, Writable)) {
    if (allows(address, bytes, Readable))
      fault("writes to an input, at ", describe(address));
    fault("out of bounds: writes ", bytes, " bytes outside the launch's tensors, at ",
          describe(address));
  }
  if (address % std::bit_ceil(bytes) != 0)
    fault("misaligned: writes ", bytes, " bytes at ", describe(address));
  requireOrder(address, bytes);
  std::memcpy(reinterpret_cast<void *>(address), from, bytes);
  for (Tensor &tensor : tensors)
    if (const auto found = tensor.rightsAt(address, bytes); !found.empty() && found[0] != 0)
      for (uint8_t &rights : changed.emplace_back(&tensor.rights[address - tensor.start], bytes))
        rights &= ~Unchanged;
}

} // namespace lanewise::simulator
