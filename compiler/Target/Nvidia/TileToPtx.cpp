#include "compiler/Target/Nvidia/Lowering.h"
#include "compiler/Target/Nvidia/Passes.h"
#include "dialects/Tile/Launch.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_TILETOPTX
#include "compiler/Target/Nvidia/Passes.h.inc"

namespace {

/// Has LLVM's function ask ptxas to keep within the registers that `tile.residents` leaves it.
void passOnResidents(func::FuncOp kernel) {
  const auto blocks = kernel->getAttrOfType<IntegerAttr>(tile::launch::residents);
  if (!blocks)
    return;
  Builder b(kernel);
  const Attribute bound = b.getStrArrayAttr({"nvvm.minctasm", std::to_string(blocks.getInt())});
  kernel->setAttr("passthrough", b.getArrayAttr(bound));
}

struct TileToPtx : impl::TileToPtxBase<TileToPtx> {
  using Base::Base;

  void runOnOperation() override {
    const Target *chip = findChip(getOperation(), target);
    if (!chip)
      return signalPassFailure();
    getOperation().walk<WalkOrder::PreOrder>([&](func::FuncOp kernel) {
      NvidiaLowering lowering(kernel, *chip);
      if (failed(lowering.run()))
        signalPassFailure();
      kernel->setAttr(tile::launch::sharedBytes,
                      Builder(kernel).getI32IntegerAttr(lowering.sharedBytes()));
      passOnResidents(kernel);
      return WalkResult::skip();
    });
  }
};

} // namespace

void NvidiaLowering::begin() {
  threads = static_cast<int>(kernel->getAttrOfType<IntegerAttr>(tile::launch::threads).getInt());
  constexpr int registerFile = 65536;
  launchRegisters = registerFile / threads;
  thread = e.fold<ptx::ThreadIdOp>();
  warp = uniform(thread / lanes);
  shared = e.fold<ptx::SharedBaseOp>();
}

bool NvidiaLowering::lowerForTarget(Operation &op) {
  using namespace tile;
  return TypeSwitch<Operation *, bool>(&op)
      .Case<RolesOp, BatonOp, AnyOp, AllocOp, StageOp, ThreadIdOp, ShuffleOp, PollOp, ClaimOp,
            AllowNextOp, AwaitPriorOp, PipelineOp, AcquireOp, CommitOp, TakeOp, ReleaseOp,
            CopyBoxOp, GatherOp, LoadOp, PutOp, PickOp, StoreOp, ConvertOp, MatmulOp, WaitOp>(
          [&](auto typed) {
            lower(typed);
            return true;
          })
      .Default(false);
}

Val NvidiaLowering::exchange(const Val &value, int mask) {
  return e.fold<ptx::ShuffleOp>(ptx::ShuffleKind::Butterfly, value, e.i32(mask));
}

std::vector<Vals> NvidiaLowering::exchangeAmongWarps(const Vals &values) {
  const int bytes = tile::bytesOf(values[0].type()) * static_cast<int>(values.size());
  const Val slots = reserveBuffer(threads * bytes);
  meet(); // Every thread has read what the slots held before.
  e.make<ptx::StoreOp>(slots + thread * bytes, valuesOf(values));
  meet();
  const SmallVector<Type> types(values.size(), values[0].type());
  std::vector<Vals> shares;
  for (int first = 0; first < threads; first += lanes)
    shares.push_back(e.wrapAll(
        e.make<ptx::LoadOp>(types, slots + thread % lanes * bytes + first * bytes).getResults()));
  return shares;
}

Val NvidiaLowering::fromLane(const Val &value, const Val &lane) {
  const Type type = value.type();
  if (type.isInteger(32) || type.isF32())
    return e.fold<ptx::ShuffleOp>(ptx::ShuffleKind::Index, value, lane);
  if (type.isInteger(1))
    return fromLane(value.i32(), lane) != 0;
  if (!type.isInteger())
    return fromLane(value.as(e.getIntegerType(type.getIntOrFloatBitWidth())), lane).as(type);
  const Val low = fromLane(value.i32(), lane);
  return type.isInteger(64) ? low.u64() | (fromLane((value >> 32).i32(), lane).u64() << 32)
                            : low.to(type);
}

Val NvidiaLowering::uniform(const Val &value) { return fromLane(value, e.i32(0)); }

void NvidiaLowering::meet() { e.make<ptx::BarrierOp>(e.i32(barrier), threads, /*wait=*/true); }

void NvidiaLowering::fenceForMatmul() {
  if (target.asyncMatmul)
    e.make<ptx::FenceProxyOp>();
}

Val NvidiaLowering::reserveControl(Operation *op, int bytes) {
  const Val start = shared + controlEnd;
  controlEnd += static_cast<int>(llvm::alignTo(bytes, 16));
  if (controlEnd > controlBytes) {
    op->emitOpError("does not fit the shared memory that is kept for barriers");
    failed = true;
  }
  return start;
}

Val NvidiaLowering::reserveBuffer(int bytes) {
  constexpr int alignment = tile::Swizzle::period * tile::Swizzle::panelBytes;
  return shared +
         std::exchange(bufferEnd, bufferEnd + static_cast<int>(llvm::alignTo(bytes, alignment)));
}

Val NvidiaLowering::leader() {
  if (!isHopper(target))
    return thread == 0;
  const Val elected = e.fold<ptx::ElectOp>();
  return threads == lanes ? elected : elected & (warp == 0);
}

tile::Swizzle NvidiaLowering::swizzleOf(Value buffer) {
  const tile::Coord shape = tile::shapeOf(buffer.getType());
  return {shape.row, shape.col * tile::bytesOf(tile::elementOf(buffer.getType()))};
}

int NvidiaLowering::bytesOfBuffer(Value buffer) {
  const tile::Swizzle swizzle = swizzleOf(buffer);
  return isColumn(buffer) ? swizzle.rows * swizzle.rowBytes : swizzle.bytes();
}

void NvidiaLowering::lower(tile::AllocOp op) {
  define(op, {reserveBuffer(static_cast<int>(op.getStages()) * bytesOfBuffer(op))});
}

void NvidiaLowering::lower(tile::StageOp op) {
  define(op, {scalar(op.getFirst()) + scalar(op.getIndex()) * bytesOfBuffer(op)});
}

void NvidiaLowering::lower(tile::AnyOp op) {
  Val flag = e.flag(false);
  for (const Val &part : partsOf(op.getFlags()))
    flag = flag | part;
  define(op, {e.fold<ptx::VoteAnyOp>(flag)});
}

void NvidiaLowering::lower(tile::ThreadIdOp op) { define(op, {thread}); }

void NvidiaLowering::lower(tile::ShuffleOp op) {
  define(op, {fromLane(scalar(op.getValue()), scalar(op.getLane()) & (lanes - 1))});
}

void NvidiaLowering::lower(tile::PollOp op) {
  for (auto [result, share] :
       llvm::zip_equal(op.getResults(), exchangeAmongWarps({scalar(op.getValue())})))
    define(result, share);
}

void NvidiaLowering::lower(tile::ClaimOp op) {
  Var ticket = e.i32(0);
  e.when(thread == 0,
         [&] { ticket = e.fold<ptx::AtomicAddOp>(scalar(op.getAddress()), e.i32(1)); });
  if (threads <= lanes)
    return define(op, {uniform(ticket)});
  const Val slot = reserveControl(op, 4);
  meet(); // Every thread has read the previous ticket.
  e.when(thread == 0, [&] { e.make<ptx::StoreOp>(slot, valuesOf({ticket})); });
  meet();
  define(op, {e.wrap(e.make<ptx::LoadOp>(TypeRange(e.getI32Type()), slot).getResult(0))});
}

void NvidiaLowering::lower(tile::AllowNextOp /*op*/) {
  if (isHopper(target))
    e.make<ptx::LaunchDependentsOp>();
}

void NvidiaLowering::lower(tile::AwaitPriorOp /*op*/) {
  if (!isHopper(target))
    return;
  e.make<ptx::GridWaitOp>();
  kernel->setAttr(tile::launch::startsEarly, e.getUnitAttr());
}

/// Each role starts on a matmul group, whose spare warps only give their registers up. ptxas
/// honours setmaxnreg only where the roles are the branches of one if-else chain.
void NvidiaLowering::lower(tile::RolesOp op) {
  const Val blockThread = thread;
  const Val blockWarp = warp;
  const int groupThreads = target.groupThreads;
  const int batonBarriers = target.asyncMatmul ? threads / groupThreads : 0;
  fenceForMatmul();
  meet();

  auto lowerRole = [&](size_t role, int first) {
    barrier = 1 + batonBarriers + static_cast<int>(role);
    registers = target.movesRegisters ? op.getRegisters()[role] : 0;
    if (registers > 0)
      e.make<ptx::SetMaxNRegOp>(registers, registers > launchRegisters);
    threads = op.getThreads()[role];
    thread = blockThread - first;
    warp = blockWarp - first / lanes;
    e.when(threads % groupThreads == 0 ? e.flag(true) : warp < threads / lanes,
           [&] { lowerBlock(op.getRoles()[role].front()); });
  };
  const std::function<void(size_t, int)> lowerFrom = [&](size_t role, int first) {
    if (role + 1 == op.getNumRegions())
      return lowerRole(role, first);
    const int next = first + static_cast<int>(llvm::alignTo(op.getThreads()[role], groupThreads));
    e.when(
        blockWarp < next / lanes, [&] { lowerRole(role, first); },
        [&] { lowerFrom(role + 1, next); });
  };
  lowerFrom(0, 0);
}

/// Group g waits on named barrier 1 + g, at which the group before it arrives.
void NvidiaLowering::lower(tile::BatonOp op) {
  if (!target.asyncMatmul)
    return;
  const int groupThreads = target.groupThreads;
  const int groups = threads / groupThreads;
  const Val group = warp / (groupThreads / lanes);
  const Val isLast = group == groups - 1;
  auto relay = [&](const Val &owner, bool wait) {
    e.make<ptx::BarrierOp>(owner + 1, 2 * groupThreads, wait);
  };
  if (op.getStep() == tile::BatonStep::Start)
    e.when(isLast, [&] { relay(e.i32(0), false); });
  else if (op.getStep() == tile::BatonStep::Take)
    relay(group, true);
  else
    relay(select(isLast, 0, group + 1), false);
}

} // namespace lanewise
