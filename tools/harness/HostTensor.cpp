#include "tools/harness/HostTensor.h"

#include "runtime/Error.h"
#include "tools/reference/Parallel.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

namespace lanewise::harness {
namespace {

constexpr int64_t alignment = 256, guardBytes = 4096;
constexpr std::byte poisonByte{0xFF};

int64_t machineMemory() {
  int64_t bytes = int64_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const char *file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
    if (int64_t limit = 0; std::ifstream(file) >> limit)
      bytes = std::min(bytes, limit);
  return bytes;
}

/// Linux grants more memory than it has and kills whoever touches it, so count it here. Gives null
/// past the limit.
std::shared_ptr<std::byte> allocate(int64_t bytes) {
  static const int64_t limit = machineMemory() / 10 * 9;
  static std::atomic<int64_t> live = 0;
  void *memory = bytes > limit - live ? nullptr : std::aligned_alloc(alignment, bytes);
  if (!memory)
    return nullptr;
  live += bytes;
  std::memset(memory, int(poisonByte), bytes);
  return {static_cast<std::byte *>(memory), [bytes](std::byte *freed) {
            std::free(freed);
            live -= bytes;
          }};
}

} // namespace

HostTensor::HostTensor(DType dtype, const Dims &shape)
    : HostTensor(dtype, shape, denseStrides(shape)) {}

HostTensor::HostTensor(DType type, Dims sizes, Dims steps, int64_t offset)
    : View{type, std::move(sizes), std::move(steps)} {
  int64_t span = count() == 0 ? 0 : 1;
  for (size_t axis = 0; span > 0 && axis < shape.size(); ++axis)
    span = checkedSize(shape[axis] - 1, strides[axis], span);
  int64_t before = checkedSize(offset, bytesOf(dtype), guardBytes);
  int64_t bytes = checkedSize(span, bytesOf(dtype), checkedSize(before, 1, guardBytes + alignment));
  allocateStorage(bytes / alignment * alignment);
  data = storage.get() + before;
}

void HostTensor::allocateStorage(int64_t bytes) {
  storageBytes = bytes;
  storage = allocate(bytes);
  if (!storage)
    throw badInput("a tensor of shape " + reference::toString(shape) + " needs " +
                   std::to_string(bytes >> 20) + " MiB, more memory than this machine has left");
}

HostTensor HostTensor::clone() const {
  HostTensor copy = *this;
  copy.allocateStorage(int64_t(storageBytes));
  std::memcpy(copy.storage.get(), storage.get(), storageBytes);
  return movedTo(copy);
}

HostTensor HostTensor::view(Dims sizes, Dims steps, int64_t offset) const {
  HostTensor other = *this;
  other.shape = std::move(sizes);
  other.strides = std::move(steps);
  other.data += offset * bytesOf(dtype);
  return other;
}

HostTensor HostTensor::movedTo(const HostTensor &cloned) const {
  HostTensor moved = *this;
  moved.storage = cloned.storage;
  moved.data = cloned.storage.get() + (data - storage.get());
  return moved;
}

int64_t HostTensor::count() const {
  int64_t elements = 1;
  for (int64_t size : shape)
    elements = checkedSize(elements, size);
  return elements;
}

void HostTensor::forEach(
    const std::function<void(const Dims &, int64_t, std::byte *)> &visit) const {
  Dims sizes = shape;
  int64_t total = 1, bytes = bytesOf(dtype);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (strides[axis] == 0)
      sizes[axis] = std::min<int64_t>(sizes[axis], 1);
    total *= sizes[axis];
  }
  constexpr int64_t chunk = 1 << 16;
  reference::parallelFor((total + chunk - 1) / chunk, [&](int64_t part) {
    Dims index(sizes.size());
    int64_t offset = 0, rest = part * chunk;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) {
      index[axis] = rest % sizes[axis];
      offset += index[axis] * strides[axis];
    }
    for (int64_t place = part * chunk; place < std::min(total, (part + 1) * chunk); ++place) {
      visit(index, place, data + offset * bytes);
      for (size_t axis = sizes.size(); axis-- > 0;) {
        offset += strides[axis];
        if (++index[axis] < sizes[axis])
          break;
        offset -= sizes[axis] * strides[axis];
        index[axis] = 0;
      }
    }
  });
}

void HostTensor::generate(const Generator &generator) const {
  forEach([&](const Dims &index, int64_t place, std::byte *element) {
    reference::storeReal(dtype, element, generator(index, place));
  });
}

void HostTensor::fill(double value) const {
  generate([&](const Dims &, int64_t) { return value; });
}

void HostTensor::poison() const {
  HostTensor runs = *this;
  int64_t bytes = bytesOf(dtype);
  if (!shape.empty() && strides.back() == 1)
    bytes *= std::exchange(runs.shape.back(), std::min<int64_t>(shape.back(), 1));
  runs.forEach([&](const Dims &, int64_t, std::byte *run) { std::fill_n(run, bytes, poisonByte); });
}

std::optional<int64_t> HostTensor::firstDifference(const HostTensor &cloned) const {
  if (std::memcmp(storage.get(), cloned.storage.get(), storageBytes) == 0)
    return std::nullopt;
  return &*std::ranges::mismatch(memory(), cloned.memory()).in1 - data;
}

Tensors cloneTensors(Tensors tensors, const std::vector<std::string> &names) {
  const Tensors originals = tensors;
  for (const std::string &name : names) {
    const HostTensor &original = originals.at(name);
    if (!tensors.at(name).sharesMemory(original))
      continue;
    HostTensor cloned = original.clone();
    for (auto &entry : tensors)
      if (entry.second.sharesMemory(original))
        entry.second = entry.second.movedTo(cloned);
  }
  return tensors;
}

reference::Views viewsOf(const Tensors &tensors) { return {tensors.begin(), tensors.end()}; }

double bytesIn(const Tensors &tensors) {
  double bytes = 0;
  for (const auto &entry : tensors)
    bytes += entry.second.bytes();
  return bytes;
}

Dims denseStrides(const Dims &shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checkedSize(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

int64_t checkedSize(int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result))
    throw badInput("a tensor is too large: its size does not fit in 64 bits");
  return result;
}

} // namespace lanewise::harness
