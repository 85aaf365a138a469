#include "templates/StateUpdate/TmaFeed.h"

#include "templates/Kit/Signature/Signature.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {

StageShape StageShape::of(lw::StateUpdateOp op, const StateSchedule &schedule) {
  const int rows = schedule.rowsAtOnce();
  int cols = static_cast<int>(op.getDstate());
  if (schedule.algorithm == lw::Algorithm::Horizontal)
    cols = std::min(cols, schedule.lanes * stateRun(op));
  return {rows, cols, tile::Swizzle{rows, cols * tile::bytesOf(op.getStateDtype())}.bytes()};
}

TmaFeed::TmaFeed(KernelBuilder &k, lw::StateUpdateOp op, const StateSchedule &schedule)
    : k(k), element(op.getStateDtype()), dstate(static_cast<int>(op.getDstate())),
      shape(StageShape::of(op, schedule)),
      ring(k, k.getType<tile::PipelineType>(schedule.stages, k.target.lanes, schedule.threads,
                                            /*words=*/0, /*gathers=*/false)),
      buffers(k.alloc(schedule.stages, shape.rows, shape.cols, element)) {}

/// The state's columns from `firstColumn` on, as `parts` adjacent matrices of `cols` columns.
Val TmaFeed::mapOf(int firstColumn, int cols, int parts) const {
  const int bytes = tile::bytesOf(element);
  auto stride = [&](int axis) { return formatv("state.stride[{0}] * {1}", axis, bytes).str(); };
  return k.tensorMap(
      {.dtype = dtypeOf(element),
       .address = formatv("state.address + {0}", firstColumn * bytes),
       .sizes = {std::to_string(cols), std::to_string(parts), "state.size[2]", "state.size[1]",
                 "state.size[0]"},
       .byteStrides = {std::to_string(cols * bytes), stride(2), stride(1), stride(0)},
       .box = {std::to_string(tile::Swizzle::panelBytes / bytes), "1", std::to_string(shape.rows),
               "1", "1"}});
}

void TmaFeed::send(const Val &slot, const Val &head, const Val &firstRow) {
  auto sendPart = [&](const Val &map, int part) {
    ring.acquire();
    ring.tmaLoad(map, {k.i32(0), k.i32(part), firstRow, head, slot}, ring.stageOf(buffers),
                 k.i32(shape.rows));
    ring.commit();
    ring.advance();
  };
  const int whole = dstate / shape.cols;
  for (int part = 0; part < whole; ++part)
    sendPart(mapOf(0, shape.cols, whole), part);
  // A narrower last part has a map of its own, so that no copy reads past the end of a row.
  if (const int rest = dstate % shape.cols; rest > 0)
    sendPart(mapOf(dstate - rest, rest, 1), 0);
}

ShareRows TmaFeed::receive(const Val &sent, const Share &share, const Val &firstRow) {
  const auto type = VectorType::get({share.run}, element);
  const int runs = static_cast<int>(share.runs.size());
  const int runsInStage = llvm::divideCeilSigned(shape.cols, share.lanes * share.run);
  const Val zeros = k.wrap(k.make<arith::ConstantOp>(k.getZeroAttr(type)));
  std::vector<Var> vectors(static_cast<size_t>(share.rows) * runs, zeros);

  k.when(sent, [&] {
    for (int first = 0; first < runs; first += runsInStage) {
      ring.take(/*forMatmul=*/false);
      const Val stage = ring.stageOf(buffers);
      for (int run = first; run < first + runsInStage; ++run) {
        const Val column = share.runs[run].column - first * share.lanes * share.run;
        for (int row = 0; row < share.rows; ++row)
          vectors[row * runs + run] =
              k.wrap(k.make<tile::PickOp>(type, stage, share.firstRow - firstRow + row, column));
      }
      ring.release();
      ring.advance();
    }
  });

  ShareRows rows(share.rows);
  for (auto [index, vector] : llvm::enumerate(vectors))
    rows[index / runs].push_back(vector);
  return rows;
}

} // namespace lanewise
