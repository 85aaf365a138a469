#include "compiler/Target/Gpu/GatherBody.h"
#include "compiler/Target/Gpu/Lowering.h"

using namespace mlir;

namespace lanewise {
namespace {

using tile::Swizzle;

constexpr int fewPasses = 4;

bool isBesideTma(tile::GatherOp op) {
  return op->getParentOfType<tile::RolesOp>() &&
         op->getParentOfType<tile::RolesOp>()
             .walk([](tile::TmaLoadOp) { return WalkResult::interrupt(); })
             .wasInterrupted();
}

bool readsMemory(tile::GatherOp op) {
  return llvm::any_of(op.getBody().front(), llvm::IsaPred<tile::ReadOp, tile::FetchOp>);
}

} // namespace

/// Adjacent threads copy adjacent runs, up to a panel's width; the others take further rows. In a
/// pass, each thread copies its runs of one row.
struct GpuLowering::Deal {
  Deal(tile::GatherOp op, int threads, const Val &thread)
      : buffer(swizzleOf(op.getBuffer())), run(static_cast<int>(op.getRun())),
        runBytes(run * tile::bytesOf(op.getBuffer().getType().getElement())),
        runs(op.width() / run), across(std::min(static_cast<int>(llvm::PowerOf2Ceil(runs)),
                                                Swizzle::panelBytes / runBytes)),
        down(threads / across), firstRun(thread % across), firstRow(thread / across),
        start(buffer.offset(0, static_cast<int>(op.getFirstCol()) / run * runBytes)) {}

  /// Whether this thread has a run after `done` of the row's, and a row after `done` rows.
  Val hasRun(int done) const {
    return done + across <= runs ? firstRun.emitter().flag(true) : firstRun < runs - done;
  }
  Val hasRow(int done) const {
    return done + down <= buffer.rows ? firstRow.emitter().flag(true)
                                      : firstRow < buffer.rows - done;
  }
  /// `row`, which is below `end`, kept within the buffer so that the body may read memory for it.
  Val within(const Val &row, int end) const {
    return end <= buffer.rows ? row : min(row, buffer.rows - 1);
  }

  Swizzle buffer;
  int run, runBytes;
  int runs;         ///< In a row.
  int across, down; ///< The runs and the rows that the threads cover at once.
  Val firstRun, firstRow;
  int start; ///< Of the first column.
};

Vals GpuLowering::repeatedRun(tile::GatherOp op, const Val &address) {
  const int elementBytes = tile::bytesOf(op.getElement());
  const Val element = e.fold<tile::ReadOp>(e.getIntegerType(8 * elementBytes), address);
  const int unit = std::max(elementBytes, 4);
  Val word = element.u64().to(e.getIntegerType(8 * unit));
  for (int filled = elementBytes; filled < unit; filled *= 2)
    word = word | (word << (8 * filled));
  return Vals(op.getRun() * elementBytes / unit, word);
}

void GpuLowering::gatherInLoop(tile::GatherOp op, const Deal &deal) {
  awaitBuffer();
  e.forRange(deal.firstRow, deal.buffer.rows, deal.down, [&](const Val &row) {
    Unroller unroller(e, op.getBody(), outer);
    for (int done = 0; done < deal.runs; done += deal.across) {
      const Val index = deal.firstRun + done;
      const Vals source =
          unroller.build({0, done}, {{row, true, false}, {index * deal.run, false, true}});
      const Val offset = op.getBuffer().getType().getCols() == 1 // Such a buffer has no panels.
                             ? row * deal.runBytes
                             : deal.buffer.offset(row, index * deal.runBytes);
      copyRuns(op, Run{scalar(op.getBuffer()) + deal.start + offset, source, deal.hasRun(done)});
    }
  });
}

/// With `looksUp`, the threads that share rows each look up the row of one pass, all before the
/// first copy, and hand the results round. So a table costs one read for each row, and one wait for
/// them all.
void GpuLowering::gatherUnrolled(tile::GatherOp op, const Deal &deal, bool looksUp) {
  const Swizzle &buffer = deal.buffer;
  const std::optional<int64_t> stride = columnStride(op.getBody());
  Region rowPart;
  std::vector<Vals> lookedUp(llvm::divideCeil(buffer.rows, threads));
  if (looksUp) {
    splitOffRowPart(op.getBody(), rowPart);
    Unroller rowUnroller(e, rowPart, outer);
    for (int first = 0; first < buffer.rows; first += threads) {
      const Val row =
          deal.within(deal.firstRow + deal.firstRun * deal.down + first, first + threads);
      lookedUp[first / threads] = rowUnroller.build({first, 0}, {{row, true, false}});
    }
  }
  awaitBuffer();

  const size_t batchSize = batchOfRuns(op);
  SmallVector<Run> batch;
  Unroller unroller(e, op.getBody(), outer);
  const Val firstLane = thread & (target.lanes - deal.across);
  // With its range known, the offsets of the other rows can become constants.
  const Val firstRow = looksUp ? deal.firstRow : deal.firstRow % deal.down;
  for (int first = 0; first < buffer.rows; first += deal.down) {
    SmallVector<Unroller::Term> arguments = {
        {deal.within(firstRow + first, first + deal.down), true, false}, {}};
    for (const Val &value : lookedUp[first / threads])
      arguments.push_back({fromLane(value, firstLane + first % threads / deal.down), true, false});
    // Whole periods of rows and whole panels add constants, which cost no instruction.
    const int phase = first % Swizzle::period;
    const Val destination = scalar(op.getBuffer()) + deal.start +
                            buffer.offset(deal.firstRow + phase, deal.firstRun * deal.runBytes);
    Val start;
    for (int done = 0; done < deal.runs; done += deal.across) {
      arguments[1] = {(deal.firstRun + done) * deal.run, false, true};
      Vals source = unroller.build({first, done}, arguments);
      if (done == 0)
        start = source[0];
      else if (stride)
        source[0] = start + *stride * done * deal.run;
      batch.push_back({destination + buffer.offset(first - phase, done * deal.runBytes), source,
                       deal.hasRow(first) & deal.hasRun(done)});
      if (batchSize == 1)
        copyRuns(op, std::exchange(batch, {}));
    }
    if (batch.size() >= batchSize)
      copyRuns(op, std::exchange(batch, {}));
  }
  copyRuns(op, batch);
}

void GpuLowering::gather(tile::GatherOp op) {
  const Deal deal(op, threads, thread);
  const bool wholeChunks = deal.runBytes == Swizzle::chunkBytes;
  if (widens(op) &&
      !(isa<Float8E4M3FNType>(op.getElement()) && wholeChunks && deal.run == 8 &&
        (op.getBody().front().getTerminator()->getNumOperands() == 2 || op.scales()))) {
    op.emitOpError("converts only runs of 8 e4m3 numbers, to a 16-bit type, on this target");
    failed = true;
    return;
  }
  // Where a copy engine does most of the work, a plain gather is rare and a loop keeps it small.
  if (wholeChunks && (widens(op) || readsMemory(op) || !target.tma))
    gatherUnrolled(op, deal, /*looksUp=*/true);
  else if (wholeChunks && !isBesideTma(op) && deal.buffer.rows <= fewPasses * deal.down)
    gatherUnrolled(op, deal, /*looksUp=*/false);
  else
    gatherInLoop(op, deal);
}

} // namespace lanewise
