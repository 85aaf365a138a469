#include "compiler/Target/Amd/Lowering.h"
#include "compiler/Target/Amd/Passes.h"
#include "dialects/Tile/Launch.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_TILETOAMD
#include "compiler/Target/Amd/Passes.h.inc"

namespace {

struct TileToAmd : impl::TileToAmdBase<TileToAmd> {
  void runOnOperation() override {
    getOperation().walk<WalkOrder::PreOrder>([&](func::FuncOp kernel) {
      AmdLowering lowering(kernel, *findTarget("gfx942"));
      if (failed(lowering.run()))
        signalPassFailure();
      kernel->setAttr(tile::launch::sharedBytes,
                      Builder(kernel).getI32IntegerAttr(lowering.sharedBytes()));
      return WalkResult::skip();
    });
  }
};

} // namespace

void AmdLowering::begin() {
  thread = e.fold<amd::ThreadIdOp>();
  lane = thread % target.lanes;
  shared = e.fold<amd::SharedBaseOp>();
}

bool AmdLowering::lowerForTarget(Operation &op) {
  using namespace tile;
  return TypeSwitch<Operation *, bool>(&op)
      .Case<GatherOp, StoreOp, EnterOp, LeaveOp, MatmulOp>([&](auto typed) {
        lower(typed);
        return true;
      })
      .Case<AllowNextOp, AwaitPriorOp>([](auto) { return true; }) // No kernel starts early.
      .Default([&](Operation *) { return lowerForAnyGpu(op); });
}

StringRef AmdLowering::refusalOf(Operation &op) {
  using namespace tile;
  if (isa<RolesOp, PipelineOp, PingPongOp, TmaLoadOp, TmaStoreOp, AwaitStoresOp, PickOp, WaitOp>(
          op))
    return "has no lowering";
  if (auto matmul = dyn_cast<MatmulOp>(op); matmul && groupsAcross(layoutOf(matmul)) > 1)
    return "cannot divide its columns among waves";
  return GpuLowering::refusalOf(op);
}

Val AmdLowering::exchange(const Val &value, int mask) { return wordFromLane(value, lane ^ mask); }

void AmdLowering::syncThreads() { e.make<amd::BarrierOp>(); }

Val AmdLowering::wordFromLane(const Val &word, const Val &source) {
  return e.fold<amd::ShuffleOp>(word, source);
}

Val AmdLowering::inAnyLane(const Val &flag) { return e.fold<amd::BallotOp>(flag) != 0; }

Vals AmdLowering::load(Type type, int count, const Val &address) {
  return e.wrapAll(e.make<amd::LoadOp>(SmallVector<Type>(count, type), address).getResults());
}

void AmdLowering::store(const Val &address, ArrayRef<Val> values) {
  e.make<amd::StoreOp>(address, valuesOf(values));
}

Val AmdLowering::atomicAdd(const Val &address, const Val &value) {
  return e.fold<amd::AtomicAddOp>(address, value);
}

Val AmdLowering::packPair(Type element, const Val &low, const Val &high) {
  return e.fold<amd::PackOp>(element, low, high);
}

} // namespace lanewise
