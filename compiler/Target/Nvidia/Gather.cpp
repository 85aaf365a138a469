#include "compiler/Target/Gpu/GatherBody.h"
#include "compiler/Target/Nvidia/E4m3.h"
#include "compiler/Target/Nvidia/Lowering.h"

using namespace mlir;

namespace lanewise {
namespace {

using tile::Swizzle;

bool widens(tile::GatherOp op) { return op.getElement() != op.getBuffer().getType().getElement(); }

bool readsMemory(tile::GatherOp op) {
  return llvm::any_of(op.getBody().front(), llvm::IsaPred<tile::ReadOp, tile::FetchOp>);
}

} // namespace

/// Adjacent threads copy adjacent runs, up to a panel's width; the others take further rows. In a
/// pass, each thread copies its runs of one row.
struct NvidiaLowering::Deal {
  Deal(tile::GatherOp op, int threads, const Val &thread)
      : buffer(swizzleOf(op.getBuffer())), run(static_cast<int>(op.getRun())),
        runBytes(run * tile::bytesOf(op.getBuffer().getType().getElement())),
        runs(buffer.rowBytes / runBytes),
        across(
            std::min(static_cast<int>(llvm::PowerOf2Ceil(runs)), Swizzle::panelBytes / runBytes)),
        down(threads / across), firstRun(thread % across), firstRow(thread / across) {}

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
};

void NvidiaLowering::copyRun(tile::GatherOp op, const Run &run) {
  const Vals &source = run.source;
  const int elementBytes = tile::bytesOf(op.getElement());
  const int bytes = static_cast<int>(op.getRun()) * elementBytes;
  auto copy = [&] {
    e.make<ptx::CpAsyncOp>(run.destination, source[0], select(source[1], bytes, 0), bytes);
  };
  auto repeat = [&] {
    const Val element = e.fold<tile::ReadOp>(e.getIntegerType(8 * elementBytes), source[0]);
    const int unit = std::max(elementBytes, 4);
    Val word = element.u64().to(e.getIntegerType(8 * unit));
    for (int filled = elementBytes; filled < unit; filled *= 2)
      word = word | (word << (8 * filled));
    e.make<ptx::StoreOp>(run.destination, SmallVector<Value>(bytes / unit, word));
  };
  e.when(run.inside, [&] { e.when(source.size() > 2 ? source[2] : e.flag(false), repeat, copy); });
}

/// All the loads start before the first conversion.
void NvidiaLowering::widenRuns(tile::GatherOp op, ArrayRef<Run> runs) {
  const SmallVector<Type> twoWords(2, e.getI32Type());
  const auto loads = llvm::map_to_vector(runs, [&](const Run &run) {
    return e.make<ptx::ReadIfOp>(twoWords, run.source[0], run.source[1] & run.inside);
  });
  for (auto [run, load] : llvm::zip_equal(runs, loads)) {
    Vals words;
    for (const Val &word : e.wrapAll(load->getResults()))
      llvm::append_range(words, widenE4m3(target, word, op.getBuffer().getType().getElement()));
    e.when(run.inside, [&] { e.make<ptx::StoreOp>(run.destination, valuesOf(words)); });
  }
}

void NvidiaLowering::gatherInLoop(tile::GatherOp op, const Deal &deal) {
  if (deferred)
    acquire(std::exchange(deferred, {}));
  e.forRange(deal.firstRow, deal.buffer.rows, deal.down, [&](const Val &row) {
    Unroller unroller(e, op.getBody(), outer);
    for (int done = 0; done < deal.runs; done += deal.across) {
      const Val index = deal.firstRun + done;
      const Vals source =
          unroller.build({0, done}, {{row, true, false}, {index * deal.run, false, true}});
      copyRun(op, {scalar(op.getBuffer()) + deal.buffer.offset(row, index * deal.runBytes), source,
                   deal.hasRun(done)});
    }
  });
}

/// The threads that share rows each look up the row of one pass, all before the first copy, and
/// hand the results round. So a table costs one read for each row, and one wait for them all.
void NvidiaLowering::gatherUnrolled(tile::GatherOp op, const Deal &deal) {
  const Swizzle &buffer = deal.buffer;
  const std::optional<int64_t> stride = columnStride(op.getBody());
  Region rowPart;
  splitOffRowPart(op.getBody(), rowPart);
  Unroller rowUnroller(e, rowPart, outer);
  std::vector<Vals> lookedUp;
  for (int first = 0; first < buffer.rows; first += threads) {
    const Val row = deal.within(deal.firstRow + deal.firstRun * deal.down + first, first + threads);
    lookedUp.push_back(rowUnroller.build({first, 0}, {{row, true, false}}));
  }
  if (deferred)
    acquire(std::exchange(deferred, {}));

  // A load in flight holds two registers.
  const size_t batchSize = registers > 0 && registers < 80 ? 8 : 32;
  SmallVector<Run> batch;
  Unroller unroller(e, op.getBody(), outer);
  const Val firstLane = thread & (lanes - deal.across);
  for (int first = 0; first < buffer.rows; first += deal.down) {
    SmallVector<Unroller::Term> arguments = {
        {deal.within(deal.firstRow + first, first + deal.down), true, false}, {}};
    for (const Val &value : lookedUp[first / threads])
      arguments.push_back({fromLane(value, firstLane + first % threads / deal.down), true, false});
    // Whole periods of rows and whole panels add constants, which cost no instruction.
    const int phase = first % Swizzle::period;
    const Val destination = scalar(op.getBuffer()) +
                            buffer.offset(deal.firstRow + phase, deal.firstRun * deal.runBytes);
    Val start;
    for (int done = 0; done < deal.runs; done += deal.across) {
      arguments[1] = {(deal.firstRun + done) * deal.run, false, true};
      Vals source = unroller.build({first, done}, arguments);
      if (done == 0)
        start = source[0];
      else if (stride)
        source[0] = start + *stride * done * deal.run;
      const Run run = {destination + buffer.offset(first - phase, done * deal.runBytes), source,
                       deal.hasRow(first) & deal.hasRun(done)};
      if (widens(op))
        batch.push_back(run);
      else
        copyRun(op, run);
    }
    if (batch.size() >= batchSize)
      widenRuns(op, std::exchange(batch, {}));
  }
  widenRuns(op, batch);
}

void NvidiaLowering::lower(tile::GatherOp op) {
  const Deal deal(op, threads, thread);
  const bool wholeChunks = deal.runBytes == Swizzle::chunkBytes;
  if (widens(op) && !(isa<Float8E4M3FNType>(op.getElement()) && wholeChunks && deal.run == 8 &&
                      op.getBody().front().getTerminator()->getNumOperands() == 2)) {
    op.emitOpError("converts only runs of 8 e4m3 numbers, to a 16-bit type, on this target");
    failed = true;
    return;
  }
  // Where a copy engine does most of the work, a plain gather is rare and a loop keeps it small.
  if (wholeChunks && (widens(op) || readsMemory(op) || !target.boxCopies))
    gatherUnrolled(op, deal);
  else
    gatherInLoop(op, deal);

  const bool outsideRoles = barrier == 0;
  const bool waits = op.getBlocking() || outsideRoles;
  if (waits)
    e.make<ptx::CpAsyncWaitOp>();
  if (waits || widens(op))
    fenceForMatmul();
  if (outsideRoles)
    meet();
}

} // namespace lanewise
