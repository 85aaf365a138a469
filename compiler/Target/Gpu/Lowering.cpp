#include "compiler/Target/Gpu/Lowering.h"

#include "dialects/Tile/Launch.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

GpuLowering::GpuLowering(func::FuncOp kernel, const Target &target)
    : Distributor(kernel, target),
      threads(
          static_cast<int>(kernel->getAttrOfType<IntegerAttr>(tile::launch::threads).getInt())) {}

bool GpuLowering::lowerForAnyGpu(Operation &op) {
  using namespace tile;
  return TypeSwitch<Operation *, bool>(&op)
      .Case<AnyOp, AllocOp, StageOp, ThreadIdOp, ShuffleOp, PollOp, ClaimOp, ConvertOp, TabulateOp,
            SpreadOp>([&](auto typed) {
        lower(typed);
        return true;
      })
      .Default(false);
}

Val GpuLowering::beyond(const tile::Swizzle &buffer, const Val &first, int rows, int bytes) {
  const int inPanel = bytes % tile::Swizzle::panelBytes;
  return (first ^ inPanel) + buffer.offset(rows, bytes - inPanel);
}

Val GpuLowering::extract(const Val &word, int index, Type element) {
  const unsigned bits = element.getIntOrFloatBitWidth();
  return (word >> (index * bits)).to(word.emitter().getIntegerType(bits)).as(element);
}

std::vector<Vals> GpuLowering::exchangeAmongWarps(const Vals &values) {
  const int count = static_cast<int>(values.size());
  const int bytes = tile::bytesOf(values[0].type()) * count;
  const Val slots = reserveBuffer(threads * bytes);
  meet(); // Every thread has read what the slots held before.
  store(slots + thread * bytes, values);
  meet();
  std::vector<Vals> shares;
  for (int first = 0; first < threads; first += target.lanes)
    shares.push_back(
        load(values[0].type(), count, slots + thread % target.lanes * bytes + first * bytes));
  return shares;
}

Val GpuLowering::fromLane(const Val &value, const Val &lane) {
  const Type type = value.type();
  if (type.isInteger(32) || type.isF32())
    return wordFromLane(value, lane);
  if (type.isInteger(1))
    return fromLane(value.i32(), lane) != 0;
  if (!type.isInteger())
    return fromLane(value.as(e.getIntegerType(type.getIntOrFloatBitWidth())), lane).as(type);
  const Val low = fromLane(value.i32(), lane);
  return type.isInteger(64) ? low.u64() | (fromLane((value >> 32).i32(), lane).u64() << 32)
                            : low.to(type);
}

Val GpuLowering::reserveControl(Operation *op, int bytes) {
  const Val start = shared + controlEnd;
  controlEnd += static_cast<int>(llvm::alignTo(bytes, 16));
  if (controlEnd > controlBytes) {
    op->emitOpError("does not fit the shared memory that is kept for barriers");
    failed = true;
  }
  return start;
}

Val GpuLowering::reserveBuffer(int bytes) {
  constexpr int alignment = tile::Swizzle::period * tile::Swizzle::panelBytes;
  return shared +
         std::exchange(bufferEnd, bufferEnd + static_cast<int>(llvm::alignTo(bytes, alignment)));
}

tile::Swizzle GpuLowering::swizzleOf(Value buffer) {
  const tile::Coord shape = tile::shapeOf(buffer.getType());
  return {shape.row, shape.col * tile::bytesOf(tile::elementOf(buffer.getType()))};
}

int GpuLowering::bytesOfBuffer(Value buffer) {
  const tile::Swizzle swizzle = swizzleOf(buffer);
  return isColumn(buffer) ? swizzle.rows * swizzle.rowBytes : swizzle.bytes();
}

void GpuLowering::lower(tile::AllocOp op) {
  define(op, {reserveBuffer(static_cast<int>(op.getStages()) * bytesOfBuffer(op))});
}

void GpuLowering::lower(tile::StageOp op) {
  define(op, {scalar(op.getFirst()) + scalar(op.getIndex()) * bytesOfBuffer(op)});
}

void GpuLowering::lower(tile::AnyOp op) {
  Val flag = e.flag(false);
  for (const Val &part : partsOf(op.getFlags()))
    flag = flag | part;
  flag = inAnyLane(flag);
  // Warps that share rows may exchange values in the work that the flag guards.
  if (layoutOf(op.getFlags()).ofThread(target.lanes).col != 0)
    for (const Vals &share : exchangeAmongWarps({flag.i32()}))
      flag = flag | (share[0] != 0);
  define(op, {flag});
}

void GpuLowering::lower(tile::ThreadIdOp op) { define(op, {thread}); }

void GpuLowering::lower(tile::ShuffleOp op) {
  define(op, {fromLane(scalar(op.getValue()), scalar(op.getLane()) & (target.lanes - 1))});
}

void GpuLowering::lower(tile::PollOp op) {
  for (auto [result, share] :
       llvm::zip_equal(op.getResults(), exchangeAmongWarps({scalar(op.getValue())})))
    define(result, share);
}

void GpuLowering::lower(tile::ClaimOp op) {
  Var ticket = e.i32(0);
  e.when(thread == 0, [&] { ticket = atomicAdd(scalar(op.getAddress()), e.i32(1)); });
  if (threads <= target.lanes)
    return define(op, {uniform(ticket)});
  const Val slot = reserveControl(op, 4);
  meet(); // Every thread has read the previous ticket.
  e.when(thread == 0, [&] { store(slot, {ticket}); });
  meet();
  define(op, load(e.getI32Type(), 1, slot));
}

/// All the entries are computed before the first is stored, so that their loads travel together.
void GpuLowering::lower(tile::TabulateOp op) {
  const int rows = tile::shapeOf(op.getBuffer().getType()).row;
  Unroller unroller(e, op.getBody(), outer);
  Vals entries;
  for (int first = 0; first < rows; first += threads)
    entries.push_back(
        unroller.build({first, 0}, {{min(thread + first, rows - 1), true, false}})[0]);
  const int bytes = tile::bytesOf(entries[0].type());
  const Val own = scalar(op.getBuffer()) + thread * bytes;
  for (int first = 0; first < rows; first += threads)
    e.when(first + threads <= rows ? e.flag(true) : thread < rows - first,
           [&] { store(own + first * bytes, {entries[first / threads]}); });
}

void GpuLowering::lower(tile::SpreadOp op) {
  const tile::Layout layout = layoutOf(op);
  const auto [row, col] = originOf(layout);
  const bool diagonal = op.getDiagonal();
  const Type element = op.getType().getElementType();
  const int bytes = tile::bytesOf(element);
  const Val own =
      scalar(op.getBuffer()) + (diagonal ? col + (layout.shape().row - 1) - row : col) * bytes;
  DenseMap<int, Val> loaded;
  Vals values;
  for (int value = 0; value < layout.valueCount(); ++value) {
    const tile::Coord at = layout.ofValue(value);
    const int offset = at.col - (diagonal ? at.row : 0);
    // A thread's columns come in aligned pairs, which its diagonals do not.
    if (!loaded.contains(offset))
      for (auto [i, word] : llvm::enumerate(load(element, diagonal ? 1 : 2, own + offset * bytes)))
        loaded[offset + static_cast<int>(i)] = word;
    values.push_back(loaded[offset]);
  }
  define(op, values);
}

Vals GpuLowering::pack(ArrayRef<Val> values, Type element) {
  Vals words;
  for (size_t i = 0; i < values.size(); i += 2)
    words.push_back(packPair(element, values[i], values[i + 1]));
  return words;
}

/// Pairs of an accumulator's values, in their order, are the registers of a matmul's left operand.
void GpuLowering::lower(tile::ConvertOp op) {
  define(op, pack(partsOf(op.getInput()), op.getType().getElementType()));
}

} // namespace lanewise
