// Moves tiles of any layout: to shared memory and back, and to another layout.

#include "compiler/Target/Gpu/Lowering.h"

#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;

namespace lanewise {
namespace {

using tile::Swizzle;

/// A thread's values of a buffer, in runs that one instruction moves.
class Runs {
public:
  Runs(const Val &base, const tile::Layout &layout, int bytes, const std::pair<Val, Val> &origin)
      : layout(layout), buffer{layout.shape().row, layout.shape().col * bytes}, bytes(bytes),
        isColumn(layout.shape().col == 1), base(base), row(origin.first), col(origin.second),
        length(std::gcd(layout.runAlong(isColumn ? tile::Axis::Row : tile::Axis::Col),
                        Swizzle::chunkBytes / bytes)) {
    for (int thread = 0; thread < layout.threadCount(); ++thread)
      originBits |= layout.ofThread(thread).col * bytes;
  }

  /// What the instruction moves one, two or four of.
  Type unit(Type element) const {
    if (element.isF32())
      return element;
    return base.emitter().getIntegerType(8 * std::max(bytes, std::min(length * bytes, 4)));
  }
  int units() const { return bytes >= 4 ? length : std::max(1, length * bytes / 4); }

  /// Gives `visit` the address of each run in turn.
  void forEach(function_ref<void(const Val &)> visit) const {
    const Val first = isColumn ? base : base + buffer.offset(row, col * bytes);
    for (int value = 0; value < layout.valueCount(); value += length) {
      const tile::Coord at = layout.ofValue(value);
      if (isColumn)
        visit(base + (row + at.row) * bytes);
      else if (at.row % Swizzle::period == 0 &&
               (at.col * bytes % Swizzle::panelBytes & originBits) == 0)
        visit(GpuLowering::beyond(buffer, first, at.row, at.col * bytes));
      else
        visit(base + buffer.offset(row + at.row, (col + at.col) * bytes));
    }
  }

private:
  const tile::Layout &layout;
  Swizzle buffer;
  int bytes;
  bool isColumn;
  Val base, row, col;
  int length;
  int originBits = 0; ///< Those that any thread's first byte in a row has.
};

} // namespace

Val GpuLowering::isOwner(const tile::Layout &layout) {
  Val owner = e.flag(true);
  for (int weight = 1; const tile::Mode &mode : layout.threads) {
    if (mode.stride == 0)
      owner = (thread / weight % mode.size == 0) & owner;
    weight *= mode.size;
  }
  return owner;
}

Vals GpuLowering::readTile(const Val &base, const tile::Layout &layout, Type element) {
  const Runs runs(base, layout, tile::bytesOf(element), originOf(layout));
  const Type unit = runs.unit(element);
  Vals values;
  runs.forEach([&](const Val &address) {
    for (const Val &word : load(unit, runs.units(), address))
      for (int index = 0; index < tile::bytesOf(unit) / tile::bytesOf(element); ++index)
        values.push_back(unit == element ? word : extract(word, index, element));
  });
  return values;
}

void GpuLowering::writeTile(const Val &base, const tile::Layout &layout, int bytes,
                            const Vals &parts) {
  const Runs runs(base, layout, bytes, originOf(layout));
  const Type unit = runs.unit(parts[0].type());
  Vals words = parts;
  if (tile::bytesOf(parts[0].type()) > tile::bytesOf(unit)) { // The pairs are not adjacent there.
    words.clear();
    for (int value = 0; value < layout.valueCount(); ++value)
      words.push_back(extract(parts[value / 2], value % 2, unit));
  } else if (parts[0].type() != unit) {
    words = join(parts, unit);
  }
  e.when(isOwner(layout), [&] {
    ArrayRef<Val> rest = words;
    runs.forEach([&](const Val &address) {
      store(address, rest.take_front(runs.units()));
      rest = rest.drop_front(runs.units());
    });
  });
}

void GpuLowering::lower(tile::LoadOp op) {
  define(op, readTile(scalar(op.getBuffer()), layoutOf(op), op.getType().getElementType()));
}

void GpuLowering::lower(tile::PutOp op) {
  const int bytes = tile::bytesOf(op.getBuffer().getType().getElement());
  writeTile(scalar(op.getBuffer()), layoutOf(op.getInput()), bytes,
            bytes == 1 ? elementsOf(op.getInput()) : partsOf(op.getInput()));
  const bool threadsAloneRead =
      op.getBuffer().getDefiningOp<tile::AllocOp>() &&
      llvm::all_of(op.getBuffer().getUsers(),
                   llvm::IsaPred<tile::PutOp, tile::LoadOp, tile::PickOp>);
  if (!isColumn(op.getBuffer()) && !threadsAloneRead)
    fenceForMatmul();
}

Vals GpuLowering::shuffleLayout(Value input, const tile::Shuffles &plan) {
  const Vals sources = plan.inPairs ? wordsOf(input) : elementsOf(input);
  const Val lane = thread % target.lanes;
  std::map<std::vector<int>, Val> flips;
  Vals results;
  for (const tile::Route &route : plan.routes) {
    auto [flip, isNew] = flips.try_emplace(route.steps, e.i32(0));
    if (isNew)
      for (auto [bit, step] : llvm::enumerate(route.steps))
        flip->second = flip->second ^ (lane >> bit & 1) * step;
    Val result;
    for (const auto &[source, lanes] : route.wanted) {
      const Val got = route.staysInLane ? sources[source]
                                        : fromLane(sources[source], flip->second ^ route.firstLane);
      result = result.exists() ? select((e.i64(static_cast<int64_t>(lanes)) >> lane.u64() & 1) != 0,
                                        got, result)
                               : got;
    }
    results.push_back(result);
  }
  return results;
}

void GpuLowering::lower(tile::ConvertLayoutOp op) {
  const Value input = op.getInput();
  const Type element = op.getType().getElementType();
  if (const auto plan =
          tile::planShuffles(layoutOf(input), layoutOf(op), tile::bytesOf(element), target.lanes))
    return define(op, shuffleLayout(input, *plan));

  const tile::Passage passage(op);
  const bool widened = passage.elementBytes > tile::bytesOf(element);
  const Type carried = widened ? e.getI16Type() : element;
  Vals parts = tile::bytesOf(element) == 1 ? elementsOf(input) : partsOf(input);
  if (widened)
    for (Val &part : parts)
      part = part.as(e.getIntegerType(element.getIntOrFloatBitWidth())).to(carried);
  const Val base = reserve(op);
  syncThreads(); // Every thread has read what the buffer held before.
  writeTile(base, passage.from, passage.elementBytes, parts);
  syncThreads();
  parts = readTile(base, passage.to, carried);
  if (widened)
    for (Val &part : parts)
      part = extract(part, 0, element);
  define(op, parts);
}

} // namespace lanewise
