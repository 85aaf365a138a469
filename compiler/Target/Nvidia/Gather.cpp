#include "compiler/Target/Nvidia/E4m3.h"
#include "compiler/Target/Nvidia/Lowering.h"

using namespace mlir;

namespace lanewise {

Operation *NvidiaLowering::nextWithEffects(Operation *op) {
  Operation *next = op->getNextNode();
  while (isPure(next) && !next->hasTrait<OpTrait::IsTerminator>())
    next = next->getNextNode();
  return next;
}

void NvidiaLowering::awaitBuffer() {
  if (deferred)
    acquire(std::exchange(deferred, {}));
}

/// A plain copy takes no register, and a load in flight holds two, or three with its scale.
size_t NvidiaLowering::batchOfRuns(tile::GatherOp op) const {
  if (!widens(op))
    return 1;
  return registers > 0 && registers < 80 ? 8 : op.scales() ? 16 : 32;
}

void NvidiaLowering::copyRuns(tile::GatherOp op, ArrayRef<Run> runs) {
  if (widens(op))
    return widenRuns(op, runs);
  for (const Run &run : runs)
    copyRun(op, run);
}

void NvidiaLowering::copyRun(tile::GatherOp op, const Run &run) {
  const Vals &source = run.source;
  const int bytes = static_cast<int>(op.getRun()) * tile::bytesOf(op.getElement());
  auto copy = [&] {
    e.make<ptx::CpAsyncOp>(run.destination, source[0], select(source[1], bytes, 0), bytes);
  };
  auto repeat = [&] { store(run.destination, repeatedRun(op, source[0])); };
  e.when(run.inside, [&] { e.when(source.size() > 2 ? source[2] : e.flag(false), repeat, copy); });
}

/// All the loads start before the first conversion.
void NvidiaLowering::widenRuns(tile::GatherOp op, ArrayRef<Run> runs) {
  const SmallVector<Type> twoWords(2, e.getI32Type());
  const auto loads = llvm::map_to_vector(runs, [&](const Run &run) {
    return e.make<ptx::ReadIfOp>(twoWords, run.source[0], run.source[1] & run.inside);
  });
  const Type element = op.getBuffer().getType().getElement();
  const Type exact = op.scales() ? e.getF16Type() : element;
  for (auto [run, load] : llvm::zip_equal(runs, loads)) {
    Vals words;
    for (const Val &word : e.wrapAll(load->getResults()))
      llvm::append_range(words, widenE4m3(target, word, exact));
    if (op.scales())
      for (Val &pair : words)
        pair = packPair(element, extract(pair, 0, exact).f32() * run.source[2],
                        extract(pair, 1, exact).f32() * run.source[2]);
    e.when(run.inside, [&] { e.make<ptx::StoreOp>(run.destination, valuesOf(words)); });
  }
}

void NvidiaLowering::lower(tile::GatherOp op) {
  gather(op);
  const bool outsideRoles = barrier == 0;
  if (outsideRoles && isa<tile::GatherOp>(nextWithEffects(op))) // They share one wait.
    return;
  const bool waits = op.getBlocking() || outsideRoles;
  if (waits)
    e.make<ptx::CpAsyncWaitOp>();
  if (waits || widens(op))
    fenceForMatmul();
  if (outsideRoles)
    syncThreads();
}

} // namespace lanewise
