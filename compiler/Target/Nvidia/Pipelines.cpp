// A stage has a `full` mbarrier, at which every producer thread arrives, an `empty` one, and its
// message. Each thread that reads the stage itself arrives at `empty`. Where only wgmma reads the
// buffers, that is one thread a warp, which reads the message for the others.

#include "compiler/Target/Nvidia/Lowering.h"

using namespace mlir;

namespace lanewise {
namespace {

using tile::barrierBytes;

/// Calls `access` with the first word and the length of each vector that makes up a message.
void forEachVector(int words, function_ref<void(int, int)> access) {
  for (int first = 0; first < words;) {
    const int count = static_cast<int>(llvm::bit_floor<unsigned>(std::min(words - first, 4)));
    access(first, count);
    first += count;
  }
}

bool onlyWgmmaReads(Value pipeline, const Target &target) {
  return target.asyncMatmul && llvm::all_of(pipeline.getUsers(), [](Operation *user) {
           auto take = dyn_cast<tile::TakeOp>(user);
           return !take || take.getForMatmul();
         });
}

} // namespace

NvidiaLowering::Stage NvidiaLowering::stageOf(TypedValue<tile::PipelineType> pipeline, Value turn) {
  const int stages = pipeline.getType().getStages();
  const Val start = scalar(pipeline) + scalar(turn) % stages * bytesOfStage(pipeline.getType());
  return {start, start + barrierBytes, start + 2 * barrierBytes, scalar(turn) / stages & 1};
}

void NvidiaLowering::lower(tile::PipelineOp op) {
  const tile::PipelineType type = op.getType();
  const Val start = reserve(op);
  e.when(thread == 0, [&] {
    for (int stage = 0; stage < type.getStages(); ++stage) {
      const Val full = start + stage * bytesOfStage(type);
      e.make<ptx::MbarrierInitOp>(full, type.getProducers());
      e.make<ptx::MbarrierInitOp>(full + barrierBytes,
                                  type.getConsumers() / (onlyWgmmaReads(op, target) ? lanes : 1));
    }
  });
  define(op, {start});
}

/// A fresh barrier counts as past the phase before its first, so the first round does not wait.
void NvidiaLowering::acquire(tile::AcquireOp op) {
  const Stage stage = stageOf(op.getPipeline(), op.getTurn());
  e.make<ptx::MbarrierWaitOp>(stage.empty, stage.parity ^ 1, /*polls=*/!isSm90OrLater(target));
}

void NvidiaLowering::lower(tile::AcquireOp op) {
  if (isa<tile::GatherOp>(nextWithEffects(op)))
    deferred = op;
  else
    acquire(op);
}

void NvidiaLowering::lower(tile::CommitOp op) {
  const Stage stage = stageOf(op.getPipeline(), op.getTurn());
  const SmallVector<Value> words = valuesOf(scalars(op.getMessage()));
  if (!words.empty())
    e.when(leader(), [&] {
      forEachVector(static_cast<int>(words.size()), [&](int first, int count) {
        e.make<ptx::StoreOp>(stage.message + 4 * first, ArrayRef(words).slice(first, count));
      });
    });
  if (op.getPipeline().getType().getGathers())
    e.make<ptx::CpAsyncArriveOp>(stage.full);
  e.make<ptx::MbarrierArriveOp>(stage.full);
}

void NvidiaLowering::lower(tile::TakeOp op) {
  const Stage stage = stageOf(op.getPipeline(), op.getTurn());
  e.make<ptx::MbarrierWaitOp>(stage.full, stage.parity, /*polls=*/!isSm90OrLater(target));
  // The producer cannot fence copies that land after its commit.
  if (target.asyncMatmul && op.getForMatmul() && op.getPipeline().getType().getGathers())
    fenceForMatmul();
  if (op.getNumResults() == 0)
    return;
  const bool relayed = onlyWgmmaReads(op.getPipeline(), target);
  std::vector<Var> words(op.getNumResults(), e.i32(0));
  e.when(relayed ? thread % lanes == 0 : e.flag(true), [&] {
    forEachVector(static_cast<int>(words.size()), [&](int first, int count) {
      auto load =
          e.make<ptx::LoadOp>(SmallVector<Type>(count, e.getI32Type()), stage.message + 4 * first);
      for (int i = 0; i < count; ++i)
        words[first + i] = e.wrap(load.getResult(i));
    });
  });
  for (auto [result, word] : llvm::zip_equal(op.getResults(), words))
    define(result, {relayed ? uniform(word) : Val(word)});
}

void NvidiaLowering::lower(tile::ReleaseOp op) {
  const Stage stage = stageOf(op.getPipeline(), op.getTurn());
  const bool relayed = onlyWgmmaReads(op.getPipeline(), target);
  // The arrival alone does not order this thread's reads before TMA's next write to the stage.
  if (!relayed && llvm::any_of(op.getPipeline().getUsers(), llvm::IsaPred<tile::TmaLoadOp>))
    e.make<ptx::FenceProxyOp>();
  e.when(relayed ? thread % lanes == 0 : e.flag(true),
         [&] { e.make<ptx::MbarrierArriveOp>(stage.empty); });
}

} // namespace lanewise
