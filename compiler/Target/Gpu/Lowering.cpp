#include "compiler/Target/Gpu/Lowering.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

GpuLowering::GpuLowering(func::FuncOp kernel, const Target &target)
    : Distributor(kernel, target), threads(tile::threadsAt(kernel)) {}

bool GpuLowering::lowerForAnyGpu(Operation &op) {
  using namespace tile;
  return TypeSwitch<Operation *, bool>(&op)
      .Case<AnyOp, AllocOp, StageOp, ViewOp, ThreadIdOp, ShuffleOp, PollOp, ClaimOp, ConvertOp,
            TabulateOp, SpreadOp, SyncOp, LoadOp, PutOp, ConvertLayoutOp, ReduceOp, ScanOp>(
          [&](auto typed) {
            lower(typed);
            return true;
          })
      .Default(false);
}

Val GpuLowering::beyond(const tile::Swizzle &buffer, const Val &first, int rows, int bytes) {
  const int inPanel = bytes % tile::Swizzle::panelBytes;
  return (first ^ inPanel) + buffer.offset(rows, bytes - inPanel);
}

const Target &GpuLowering::heldAs(const tile::Layout &layout) const {
  return target.tall && layout.valuesAlong(tile::Axis::Row) == 4 ? *target.tall : target;
}

int GpuLowering::groupsAcross(const tile::Layout &layout, bool operand) const {
  const auto [rows, cols] = layout.shape();
  const Target &held = heldAs(layout);
  const int across = layout.threadCount() / held.groupThreads * held.groupRows / rows;
  if (across == 0 || rows % held.groupRows != 0)
    return 0;
  const int width = operand ? cols : cols / across;
  return layout == held.accumulator(rows, width).beside(across, operand ? 0 : width) ? across : 0;
}

bool GpuLowering::storesWholeRuns(tile::StoreOp op) const {
  const tile::Layout &layout = layoutOf(op.getInput());
  const auto [rows, cols] = layout.shape();
  if (op.getAdd() || op.scatters())
    return false;
  if (cols == 1)
    return op.getElement().isF32() && layout == heldAs(layout).accumulator(rows, cols).perRow();
  const int across = groupsAcross(layout);
  return across == 1 ? op.getCols() % 8 == 0 : across > 1 && std::cmp_equal(op.getCols(), cols);
}

StringRef GpuLowering::refusalOf(Operation &op) {
  if (isa<tile::LoadOp, tile::PutOp>(op)) {
    const Value held = isa<tile::LoadOp>(op) ? op.getResult(0) : op.getOperand(0);
    const unsigned bits = tile::elementOf(held.getType()).getIntOrFloatBitWidth();
    if (bits < 8 || (bits == 8 && layoutOf(held).runAlong(tile::Axis::Col) % 2 != 0))
      return "needs runs of whole bytes, at least two,";
  }
  auto convert = dyn_cast<tile::ConvertOp>(op);
  const bool rounds = convert && tile::isE4m3(convert.getType().getElementType());
  if (!target.fp8Matmul && (rounds || isa<tile::TransposeCopyOp>(op)))
    return "needs FP8 matmuls, and there are none";
  if (rounds && layoutOf(convert).valueCount() % 8 != 0)
    return "rounds a thread's values to e4m3 in eights";
  auto matmul = dyn_cast<tile::MatmulOp>(op);
  if (!matmul)
    return {};
  const Type operand = matmul.getRhs().getType().getElement();
  if (!isa<Float16Type, BFloat16Type>(operand) && !(target.fp8Matmul && tile::isE4m3(operand)))
    return "needs f16 or bf16 operands";
  if (matmul.depth() * tile::bytesOf(operand) % (2 * target.matmulStep) != 0)
    return "needs a depth of whole instructions";
  const auto [rows, cols] = tile::shapeOf(matmul.getType());
  if (target.swappedAccumulator && layoutOf(matmul) == target.swappedAccumulator(rows, cols))
    return tile::isE4m3(operand) ? "cannot swap e4m3 operands" : "";
  if (groupsAcross(layoutOf(matmul)) == 0)
    return "cannot give its result in that layout";
  if (!isa<tile::BufferType>(matmul.getLhs().getType()) &&
      groupsAcross(layoutOf(matmul.getLhs()), /*operand=*/true) == 0)
    return "cannot take its left operand in that layout";
  return {};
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

Val GpuLowering::reserve(Operation *op) {
  const int64_t offset = allocator.reserve(op, threads, target.lanes);
  if (!allocator.controlFits() && !std::exchange(failed, true))
    op->emitOpError("does not fit the shared memory that is kept for barriers");
  if (allocator.bytes() > target.sharedBytes && !std::exchange(failed, true))
    op->emitOpError("needs more than the target's ")
        << target.sharedBytes << " bytes of shared memory";
  return shared + offset;
}

tile::Swizzle GpuLowering::swizzleOf(Value buffer) {
  const tile::Coord shape = tile::shapeOf(buffer.getType());
  return {shape.row, shape.col * tile::bytesOf(tile::elementOf(buffer.getType()))};
}

void GpuLowering::lower(tile::AllocOp op) { define(op, {reserve(op)}); }

void GpuLowering::lower(tile::StageOp op) {
  const int bytes = tile::bytesOfBuffer(op.getType());
  define(op, {scalar(op.getFirst()) + scalar(op.getIndex()) * bytes});
}

void GpuLowering::lower(tile::AnyOp op) {
  Val flag = e.flag(false);
  for (const Val &part : partsOf(op.getFlags()))
    flag = flag | part;
  flag = inAnyLane(flag);
  // Warps that share rows may exchange values in the work that the flag guards.
  if (tile::warpsShareRows(layoutOf(op.getFlags()), target.lanes)) {
    const Val own = flag.i32();
    for (const Vals &share : exchangeAmongWarps(reserve(op), {own}, allWarps()))
      flag = flag | (share[0] != 0);
  }
  define(op, {flag});
}

void GpuLowering::lower(tile::ThreadIdOp op) { define(op, {thread}); }

void GpuLowering::lower(tile::ShuffleOp op) {
  define(op, {fromLane(scalar(op.getValue()), scalar(op.getLane()) & (target.lanes - 1))});
}

void GpuLowering::lower(tile::PollOp op) {
  for (auto [result, share] : llvm::zip_equal(
           op.getResults(), exchangeAmongWarps(reserve(op), {scalar(op.getValue())}, allWarps())))
    define(result, share);
}

void GpuLowering::lower(tile::ClaimOp op) {
  Var ticket = e.i32(0);
  e.when(thread == 0, [&] { ticket = atomicAdd(scalar(op.getAddress()), scalar(op.getAmount())); });
  if (op->use_empty())
    return;
  if (threads <= target.lanes)
    return define(op, {uniform(ticket)});
  const Val slot = reserve(op);
  syncThreads(); // Every thread has read the previous ticket.
  e.when(thread == 0, [&] { store(slot, {ticket}); });
  syncThreads();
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
  const tile::Layout &layout = layoutOf(op);
  const auto [row, col] = originOf(layout);
  const bool diagonal = op.getDiagonal();
  const Type element = op.getType().getElementType();
  const int bytes = tile::bytesOf(element);
  const Val own =
      scalar(op.getBuffer()) + (diagonal ? col + (layout.shape().row - 1) - row : col) * bytes;
  // A thread's columns may come in aligned pairs, which its diagonals do not.
  const bool inPairs = !diagonal && layout.runAlong(tile::Axis::Col) % 2 == 0;
  DenseMap<int, Val> loaded;
  Vals values;
  for (int value = 0; value < layout.valueCount(); ++value) {
    const tile::Coord at = layout.ofValue(value);
    const int offset = at.col - (diagonal ? at.row : 0);
    if (!loaded.contains(offset))
      for (auto [i, word] : llvm::enumerate(load(element, inPairs ? 2 : 1, own + offset * bytes)))
        loaded[offset + static_cast<int>(i)] = word;
    values.push_back(loaded[offset]);
  }
  define(op, values);
}

Vals GpuLowering::pack(ArrayRef<Val> values, Type element) {
  Vals words;
  for (size_t i = 0; i < values.size(); i += 2)
    words.push_back(packPair(element, values[i], values[std::min(i + 1, values.size() - 1)]));
  return words;
}

/// Pairs of an accumulator's values, in their order, are the registers of a matmul's left operand.
void GpuLowering::lower(tile::ConvertOp op) {
  define(op, pack(partsOf(op.getInput()), op.getType().getElementType()));
}

} // namespace lanewise
