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
  constexpr int registerFile = 65536;
  const auto residents = kernel->getAttrOfType<IntegerAttr>(tile::launch::residents);
  launchRegisters = registerFile / threads / (residents ? static_cast<int>(residents.getInt()) : 1);
  thread = e.fold<ptx::ThreadIdOp>();
  warp = uniform(thread / lanes);
  shared = e.fold<ptx::SharedBaseOp>();
}

bool NvidiaLowering::lowerForTarget(Operation &op) {
  using namespace tile;
  return TypeSwitch<Operation *, bool>(&op)
      .Case<RolesOp, PingPongOp, AllowNextOp, AwaitPriorOp, PipelineOp, AcquireOp, CommitOp, TakeOp,
            ReleaseOp, TmaLoadOp, GatherOp, PickOp, StoreOp, TmaStoreOp, AwaitStoresOp, EnterOp,
            LeaveOp, MatmulOp, WaitOp, ConvertOp, TransposeCopyOp>([&](auto typed) {
        lower(typed);
        return true;
      })
      .Default([&](Operation *) { return lowerForAnyGpu(op); });
}

StringRef NvidiaLowering::refusalOf(Operation &op) {
  if (!target.tma && isa<tile::TmaLoadOp, tile::TmaStoreOp, tile::AwaitStoresOp>(op))
    return "needs TMA, and there is none";
  if (isa<tile::TransposeCopyOp>(op) && !llvm::isPowerOf2_32(tile::threadsAt(&op)))
    return "needs a power of two of threads";
  const StringRef reason = GpuLowering::refusalOf(op);
  auto matmul = dyn_cast<tile::MatmulOp>(op);
  if (!reason.empty() || !matmul || isSwapped(matmul))
    return reason;
  constexpr int panelCols = tile::Swizzle::panelBytes / 2, widestWgmma = 256;
  const int cols = tile::shapeOf(matmul.getType()).col;
  const int width = cols / groupsAcross(layoutOf(matmul));
  if (target.asyncMatmul && width > widestWgmma)
    return "gives each warpgroup at most 256 columns";
  if (!target.asyncMatmul && width % 16 != 0)
    return "gives each warp a multiple of 16 columns";
  if (width < cols && !matmul.getTransposed() && width % panelCols != 0 &&
      (panelCols % width != 0 || (target.asyncMatmul && cols > panelCols)))
    return "cannot divide those columns among its groups";
  return {};
}

bool NvidiaLowering::isSwapped(Value tile) const {
  if (!target.swappedAccumulator)
    return false;
  const auto [rows, cols] = tile::shapeOf(tile.getType());
  const tile::Layout swapped = target.swappedAccumulator(rows, cols);
  return layoutOf(tile) == (cols == 1 ? swapped.perRow() : swapped);
}

Val NvidiaLowering::exchange(const Val &value, int mask) {
  return e.fold<ptx::ShuffleOp>(ptx::ShuffleKind::Butterfly, value, e.i32(mask));
}

Val NvidiaLowering::wordFromLane(const Val &word, const Val &lane) {
  return e.fold<ptx::ShuffleOp>(ptx::ShuffleKind::Index, word, lane);
}

Val NvidiaLowering::inAnyLane(const Val &flag) { return e.fold<ptx::VoteAnyOp>(flag); }

Vals NvidiaLowering::load(Type type, int count, const Val &address) {
  return e.wrapAll(e.make<ptx::LoadOp>(SmallVector<Type>(count, type), address).getResults());
}

void NvidiaLowering::store(const Val &address, ArrayRef<Val> values) {
  e.make<ptx::StoreOp>(address, valuesOf(values));
}

Val NvidiaLowering::atomicAdd(const Val &address, const Val &value) {
  return e.fold<ptx::AtomicAddOp>(address, value);
}

Val NvidiaLowering::packPair(Type element, const Val &low, const Val &high) {
  return e.fold<ptx::PackOp>(element, low, high);
}

void NvidiaLowering::syncThreads() {
  e.make<ptx::BarrierOp>(e.i32(barrier), threads, /*wait=*/true);
}

void NvidiaLowering::fenceForMatmul() {
  if (target.tma)
    e.make<ptx::FenceProxyOp>();
}

Val NvidiaLowering::leader() {
  if (!isSm90OrLater(target))
    return thread == 0;
  const Val elected = e.fold<ptx::ElectOp>();
  return threads == lanes ? elected : elected & (warp == 0);
}

void NvidiaLowering::lower(tile::AllowNextOp /*op*/) {
  if (isSm90OrLater(target))
    e.make<ptx::LaunchDependentsOp>();
}

void NvidiaLowering::lower(tile::AwaitPriorOp /*op*/) {
  if (!isSm90OrLater(target))
    return;
  e.make<ptx::GridWaitOp>();
  kernel->setAttr(tile::launch::startsEarly, e.getUnitAttr());
}

/// Runs the one of `count` branches whose range of warps, which ends at `endOf`, holds `warp`.
void NvidiaLowering::branchByWarp(const Val &warp, size_t count, function_ref<int(size_t)> endOf,
                                  function_ref<void(size_t)> branch) {
  const std::function<void(size_t)> from = [&](size_t index) {
    if (index + 1 == count)
      return branch(index);
    e.when(warp < endOf(index) / lanes, [&] { branch(index); }, [&] { from(index + 1); });
  };
  from(0);
}

/// Registers move between whole warpgroups, whose spare warps only give theirs up. ptxas honours
/// setmaxnreg only where the groups are the branches of one if-else chain.
void NvidiaLowering::lower(tile::RolesOp op) {
  const Val blockThread = thread;
  const Val blockWarp = warp;
  const bool moves =
      target.movesRegisters && llvm::any_of(op.getRegisters(), [](int count) { return count > 0; });
  const int groupThreads = moves ? registerTeam : target.groupThreads;
  const int pingPongBarriers = target.asyncMatmul ? threads / groupThreads : 0;
  fenceForMatmul();
  syncThreads();

  struct Seat {
    size_t role;
    int begin, end;
  };
  auto padded = [&](int end) { return static_cast<int>(llvm::alignTo(end, groupThreads)); };
  SmallVector<SmallVector<Seat>> teams; // Each has whole groups to itself.
  int end = 0;
  for (auto [role, size] : llvm::enumerate(op.getThreads())) {
    if (end + size > padded(end)) {
      teams.emplace_back();
      end = padded(end);
    }
    teams.back().push_back({role, end, end + size});
    end += size;
  }

  auto lowerRole = [&](const Seat &seat) {
    barrier = 1 + pingPongBarriers + static_cast<int>(seat.role);
    threads = seat.end - seat.begin;
    thread = blockThread - seat.begin;
    warp = blockWarp - seat.begin / lanes;
    lowerBlock(op.getRoles()[seat.role].front());
  };
  auto lowerTeam = [&](ArrayRef<Seat> team) {
    registers = moves ? op.getRegisters()[team[0].role] : 0;
    if (registers > 0)
      e.make<ptx::SetMaxNRegOp>(registers, registers > launchRegisters);
    branchByWarp(
        blockWarp, team.size() + (team.back().end % groupThreads != 0),
        [&](size_t index) { return team[index].end; },
        [&](size_t index) {
          if (index < team.size())
            lowerRole(team[index]);
        });
  };
  branchByWarp(
      blockWarp, teams.size(), [&](size_t index) { return padded(teams[index].back().end); },
      [&](size_t index) { lowerTeam(teams[index]); });
}

/// Group g waits on named barrier 1 + g, at which the group before it arrives.
void NvidiaLowering::lower(tile::PingPongOp op) {
  if (!target.asyncMatmul)
    return;
  const int groupThreads = target.groupThreads;
  const int groups = threads / groupThreads;
  const Val group = warp / (groupThreads / lanes);
  const Val isLast = group == groups - 1;
  auto relay = [&](const Val &owner, bool wait) {
    e.make<ptx::BarrierOp>(owner + 1, 2 * groupThreads, wait);
  };
  if (op.getStep() == tile::PingPongStep::Start)
    e.when(isLast, [&] { relay(e.i32(0), false); });
  else if (op.getStep() == tile::PingPongStep::Take)
    relay(group, true);
  else
    relay(select(isLast, 0, group + 1), false);
}

} // namespace lanewise
