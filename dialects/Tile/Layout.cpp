#include "dialects/Tile/Layout.h"

namespace lanewise::tile {
namespace {

int count(const std::vector<Mode> &modes) {
  int product = 1;
  for (const Mode &mode : modes)
    product *= mode.size;
  return product;
}

Coord place(const std::vector<Mode> &modes, int index) {
  Coord at;
  for (const Mode &mode : modes) {
    (mode.axis == Axis::Row ? at.row : at.col) += index % mode.size * mode.stride;
    index /= mode.size;
  }
  return at;
}

} // namespace

int Layout::threadCount() const { return count(threads); }
int Layout::valueCount() const { return count(values); }
Coord Layout::ofThread(int thread) const { return place(threads, thread); }
Coord Layout::ofValue(int value) const { return place(values, value); }

Coord Layout::shape() const {
  return ofThread(threadCount() - 1) + ofValue(valueCount() - 1) + Coord{1, 1};
}

int Layout::valueAt(Coord offset) const {
  for (int value = 0, end = valueCount(); value < end; ++value)
    if (ofValue(value) == offset)
      return value;
  return -1;
}

Layout Layout::perRow() const {
  Layout result = perThread();
  for (Mode &mode : result.threads)
    if (mode.axis == Axis::Col)
      mode.stride = 0;
  return result;
}

Layout Layout::perThread() const {
  Layout result = *this;
  std::erase_if(result.values, [](const Mode &mode) { return mode.axis == Axis::Col; });
  int stride = 1;
  for (Mode &mode : result.threads)
    if (mode.axis == Axis::Col && mode.stride != 0) {
      mode.stride = stride;
      stride *= mode.size;
    }
  return result;
}

llvm::hash_code hash_value(const Layout &layout) { // NOLINT(readability-identifier-naming)
  llvm::hash_code hash = llvm::hash_value(layout.threads.size());
  for (const auto *modes : {&layout.threads, &layout.values})
    for (const Mode &mode : *modes)
      hash = llvm::hash_combine(hash, mode.size, mode.axis, mode.stride);
  return hash;
}

} // namespace lanewise::tile
