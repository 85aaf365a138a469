#include "compiler/Target/Nvidia/Lowering.h"
#include "compiler/Target/Nvidia/Passes.h"
#include "dialects/Tile/Launch.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_TILETOPTX
#include "compiler/Target/Nvidia/Passes.h.inc"

namespace {

struct TileToPtx : impl::TileToPtxBase<TileToPtx> {
  void runOnOperation() override {
    getOperation().walk<WalkOrder::PreOrder>([&](func::FuncOp kernel) {
      NvidiaLowering lowering(kernel);
      if (failed(lowering.run()))
        signalPassFailure();
      kernel->setAttr(tile::launch::sharedBytes,
                      Builder(kernel).getI32IntegerAttr(lowering.sharedBytes()));
      return WalkResult::skip();
    });
  }
};

} // namespace

void NvidiaLowering::begin() {
  threads = static_cast<int>(kernel->getAttrOfType<IntegerAttr>(tile::launch::threads).getInt());
  thread = e.fold<ptx::ThreadIdOp>();
  warp = uniform(thread / lanes);
  shared = e.fold<ptx::SharedBaseOp>();
}

bool NvidiaLowering::lowerForTarget(Operation &op) {
  using namespace tile;
  return TypeSwitch<Operation *, bool>(&op)
      .Case<RolesOp, BatonOp, AnyOp, AllocOp, StageOp, PipelineOp, AcquireOp, CommitOp, TakeOp,
            ReleaseOp, CopyBoxOp, GatherOp, LoadOp, StoreOp, ConvertOp, MatmulOp, WaitOp>(
          [&](auto typed) {
            lower(typed);
            return true;
          })
      .Default(false);
}

Val NvidiaLowering::exchange(const Val &value, int mask) {
  return e.fold<ptx::ShuffleOp>(ptx::ShuffleKind::Butterfly, value, e.i32(mask));
}

Val NvidiaLowering::uniform(const Val &value) {
  return e.fold<ptx::ShuffleOp>(ptx::ShuffleKind::Index, value, e.i32(0));
}

Val NvidiaLowering::leader() {
  const Val elected = e.fold<ptx::ElectOp>();
  return threads == lanes ? elected : elected & (warp == 0);
}

tile::Swizzle NvidiaLowering::swizzleOf(Value buffer) {
  const tile::Coord shape = tile::shapeOf(buffer.getType());
  return {shape.row, shape.col * tile::bytesOf(tile::elementOf(buffer.getType()))};
}

void NvidiaLowering::lower(tile::AllocOp op) {
  define(op, {shared + bufferEnd});
  bufferEnd += static_cast<int>(op.getStages()) * swizzleOf(op).bytes();
}

void NvidiaLowering::lower(tile::StageOp op) {
  define(op, {scalar(op.getFirst()) + scalar(op.getIndex()) * swizzleOf(op).bytes()});
}

void NvidiaLowering::lower(tile::AnyOp op) {
  Val flag = e.flag(false);
  for (const Val &part : partsOf(op.getFlags()))
    flag = flag | part;
  define(op, {e.fold<ptx::VoteAnyOp>(flag)});
}

/// Each role starts on a warpgroup, whose spare warps only give their registers up. ptxas honours
/// setmaxnreg only where the roles are the branches of one if-else chain.
void NvidiaLowering::lower(tile::RolesOp op) {
  const int blockThreads = threads;
  const Val blockThread = thread;
  const Val blockWarp = warp;
  e.make<ptx::FenceProxyOp>();
  e.make<ptx::BarrierOp>(e.i32(0), blockThreads, /*wait=*/true);

  constexpr int registerFile = 65536;
  auto lowerRole = [&](size_t role, int first) {
    if (const int registers = op.getRegisters()[role])
      e.make<ptx::SetMaxNRegOp>(registers, registers * blockThreads > registerFile);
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
  const int groups = threads / groupThreads;
  const Val group = warp / (groupThreads / lanes);
  const Val isLast = group == groups - 1;
  auto meet = [&](const Val &owner, bool wait) {
    e.make<ptx::BarrierOp>(owner + 1, 2 * groupThreads, wait);
  };
  if (op.getStep() == tile::BatonStep::Start)
    e.when(isLast, [&] { meet(e.i32(0), false); });
  else if (op.getStep() == tile::BatonStep::Take)
    meet(group, true);
  else
    meet(select(isLast, 0, group + 1), false);
}

} // namespace lanewise
