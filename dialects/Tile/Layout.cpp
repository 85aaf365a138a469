#include "dialects/Tile/Layout.h"

#include "llvm/ADT/STLExtras.h"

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

int Layout::valuesAlong(Axis axis) const {
  int product = 1;
  for (const Mode &mode : values)
    product *= mode.axis == axis ? mode.size : 1;
  return product;
}

int Layout::runAlong(Axis axis) const {
  return !values.empty() && values[0].axis == axis && values[0].stride == 1 ? values[0].size : 1;
}

std::vector<Digit> Layout::digitsAlong(Axis axis, int lanes) const {
  std::vector<Digit> digits;
  auto add = [&](const Mode &mode, const Digit &digit) {
    if (mode.axis == axis && digit.size > 1 && digit.stride != 0)
      digits.push_back(digit);
  };
  for (int weight = 1; const Mode &mode : values) {
    add(mode, {Digit::Of::Values, mode.size, mode.stride, weight});
    weight *= mode.size;
  }
  for (int weight = 1; const Mode &mode : threads) {
    const int within = std::clamp(lanes / weight, 1, mode.size);
    add(mode, {Digit::Of::Lanes, within, mode.stride, weight});
    add(mode, {Digit::Of::Warps, mode.size / within, mode.stride * within, weight * within});
    weight *= mode.size;
  }
  std::ranges::sort(digits, {}, &Digit::stride);
  return digits;
}

bool Layout::covers(Coord whole) const {
  auto spans = [&](Axis axis, int length) {
    int reached = 1;
    for (const Digit &digit : digitsAlong(axis, 1)) {
      if (digit.stride != reached)
        return false;
      reached *= digit.size;
    }
    return reached == length;
  };
  return spans(Axis::Row, whole.row) && spans(Axis::Col, whole.col) &&
         llvm::none_of(values, [](const Mode &mode) { return mode.size > 1 && mode.stride == 0; });
}

bool Layout::repeatsByWarp(int lanes) const {
  int reached = 1;
  for (const Mode &mode : threads)
    if (reached *= mode.size; lanes % reached != 0)
      break;
  return reached % lanes == 0;
}

Layout Layout::transposed() const {
  Layout result = *this;
  for (Mode &mode : llvm::concat<Mode>(result.threads, result.values))
    mode.axis = mode.axis == Axis::Row ? Axis::Col : Axis::Row;
  return result;
}

Layout Layout::beside(int count, int stride) const {
  Layout result = *this;
  if (count > 1)
    result.threads.push_back({count, Axis::Col, stride});
  return result;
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
