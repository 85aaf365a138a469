#include "templates/Append/Rotary.h"

#include "templates/Kit/Ir/Vectors.h"

#include <deque>
#include <limits>

using namespace mlir;

namespace lanewise {
namespace {

/// `count` entries of a table's row. A table promises no alignment, though it nearly always has it.
Vals readTable(KernelBuilder &k, const std::string &name, Type element, const Val &position,
               const Val &first, int count) {
  const int bytes = tile::bytesOf(element);
  const Val row = clamp(position, 0, k.intArgument(name + ".size[0] - 1"));
  const Val address = k.wideArgument(name + ".address") +
                      (row.u64() * k.wideArgument(name + ".stride[0]") + first.u64()) * bytes;
  const Val aligned = k.target.lanes == 1 ? k.flag(true) : address % (count * bytes) == 0;
  std::deque<Var> entries(count, Var(k.f32(0)));
  k.when(
      aligned, [&] { llvm::copy(readFloats(k, address, element, count), entries.begin()); },
      [&] {
        for (auto [i, entry] : llvm::enumerate(entries))
          entry = k.read(address + i * bytes, element).f32();
      });
  return {entries.begin(), entries.end()};
}

} // namespace

void moveRotated(KernelBuilder &k, lw::Rotary pairing, Type tableElement, const Val &position,
                 const Val &column, const RowMover &row) {
  const Val pairs = k.intArgument("rotary_cos.size[1]");
  const Val inTable = isBelow(position, k.intArgument("rotary_cos.size[0]"));
  // Turns `count` pairs from pair `first` on. `pair` gives the two elements of each.
  auto rotate = [&](const Val &first, int count, auto pair) {
    Vals cos = readTable(k, "rotary_cos", tableElement, position, first, count);
    for (Val &entry : cos)
      entry = select(inTable, entry, std::numeric_limits<double>::quiet_NaN());
    const Vals sin = readTable(k, "rotary_sin", tableElement, position, first, count);
    for (int64_t i = 0; i < count; ++i) {
      auto [x, y] = pair(i);
      std::tie(x, y) = std::pair{x * cos[i] - y * sin[i], x * sin[i] + y * cos[i]};
    }
  };
  auto interleaved = [&] {
    Vals x = toFloats(row.load(column));
    rotate(column / 2, appendRun / 2, [&](int64_t i) { return std::tie(x[2 * i], x[2 * i + 1]); });
    row.storeFloats(column, x);
  };
  auto halves = [&] {
    Vals x = toFloats(row.load(column));
    Vals y = toFloats(row.load(column + pairs));
    rotate(column, appendRun, [&](int64_t i) { return std::tie(x[i], y[i]); });
    row.storeFloats(column, x);
    row.storeFloats(column + pairs, y);
  };
  k.when(
      column >= pairs * 2, [&] { row.storeVectors(column, row.load(column)); },
      [&] { pairing == lw::Rotary::Interleaved ? interleaved() : k.when(column < pairs, halves); });
}

} // namespace lanewise
