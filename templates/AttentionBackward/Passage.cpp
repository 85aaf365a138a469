#include "templates/AttentionBackward/Passage.h"

#include "templates/AttentionBackward/Learnt.h"
#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Ir/Vectors.h"

#include <deque>

using namespace mlir;

namespace lanewise::backward {

Passage::Passage(KernelBuilder &k, const Plan &plan, const StripOrder &order)
    : k(k), plan(plan), order(order) {
  const Schedule &s = plan.schedule;
  for (int i = 0; s.weightStages > 0 && i < s.across; ++i)
    buffers.push_back(k.alloc(s.weightStages, s.rows, s.cols, plan.tensors.operand));
  if (!s.diagonals)
    return;
  const int spare = 2 * k.target.lanes;
  places.emplace(
      k, k.getType<tile::PipelineType>(4, s.loaders, spare, order.words() + 1, /*gathers=*/false));
  stages.emplace(k, k.getType<tile::PipelineType>(s.weightStages, s.allConsumers(k.target), spare,
                                                  0, /*gathers=*/false));
}

Vals Passage::put(const Vals &tiles, const Val &step) {
  const int count = plan.schedule.weightStages;
  if (count == 1)
    k.sync();
  if (stages) {
    stages->seek(step);
    stages->acquire();
  }
  Vals filled;
  for (auto [tile, first] : llvm::zip_equal(tiles, buffers)) {
    filled.push_back(count == 1 ? first
                                : k.wrap(k.make<tile::StageOp>(first.type(), first, step % count)));
    k.put(tile, filled.back());
  }
  if (stages)
    stages->commit();
  k.sync();
  return filled;
}

Val Passage::putOver(const Val &dScores, const Val &spent) const {
  const Schedule &s = plan.schedule;
  const Val buffer = k.wrap(k.make<tile::ViewOp>(
      k.getType<tile::BufferType>(s.rows, s.cols, plan.tensors.operand), spent));
  k.sync();
  k.put(dScores, buffer);
  k.sync();
  return buffer;
}

void Passage::announce(const Work &work, const Val &begin, const Val &step) {
  if (!places)
    return;
  Vals message = order.pack(work);
  message.push_back(begin);
  places->seek(step);
  places->tell(message);
}

void Passage::close(const Val &steps) {
  if (!places)
    return;
  places->seek(steps);
  places->tell(Vals(order.words() + 1, k.i32(-1)));
}

/// A warp takes every other row, and a lane two columns, which move along with the row and wrap
/// around. Sum 2 * m + j is of the diagonal 2 * lane + j - warp - m * cols.
Vals Passage::sumsOf(const Val &buffer) const {
  constexpr int atOnce = 4;
  const int lanes = k.target.lanes, cols = plan.schedule.cols, squares = plan.schedule.rows / cols;
  const Val lane = laneId(k), warp = k.threadId() / lanes;
  std::deque<Var> sums(2 * (squares + 1), k.f32(0));
  k.forRange(k.i32(0), lanes / atOnce, 1, [&](const Val &round) {
    for (int next = 0; next < atOnce; ++next) {
      const Val shift = round * atOnce + next, wraps = lane + shift >= lanes;
      for (int square = 0; square < squares; ++square) {
        const Vals pair = toFloats(k.pick(buffer, (2 * shift | (warp & 1)) + square * cols,
                                          (lane + shift) % lanes * 2, 2));
        for (int j = 0; j < 2; ++j) {
          Var &before = sums[2 * square + j], &after = sums[2 * square + 2 + j];
          before = select(wraps, before, before + pair[j]);
          after = select(wraps, after + pair[j], after);
        }
      }
    }
  });
  return {sums.begin(), sums.end()};
}

void Passage::sumDiagonals() {
  const auto next = [&] {
    Vals message = places->take(/*forMatmul=*/false);
    places->release();
    places->advance();
    message.insert(message.begin(), message.back() >= 0);
    return message;
  };
  const int threads = 2 * k.target.lanes;
  const Type line = RankedTensorType::get(
      {threads, 1}, k.getF32Type(),
      k.getAttr<tile::LayoutAttr>(tile::Layout{.threads = {{threads, tile::Axis::Row, 1}}}));
  k.loopAndAHalf(next, [&](const Vals &message) {
    stages->take(/*forMatmul=*/false);
    const Vals sums = sumsOf(stages->stageOf(buffers[0]));
    stages->release();
    stages->advance();
    const Work work = order.unpack(k, message);
    k.forRange(k.i32(0), sums.size(), 1, [&](const Val &index) {
      Val sum = sums[0];
      for (size_t i = 1; i < sums.size(); ++i)
        sum = select(index == i, sums[i], sum);
      const Val tile = k.map(line, {}, [&](Val, Val, const Vals &) { return Vals{sum}; })[0];
      const Val gap = 2 * laneId(k) + index % 2 - k.threadId() / k.target.lanes -
                      index / 2 * plan.schedule.cols;
      for (const lw::AuxLoadOp load : learntLoadsOf(plan.op))
        if (isRelativeBias(load))
          LearntLoad(k, plan, work, load, {}).addToDiagonal(tile, gap, message.back());
    });
  });
}

} // namespace lanewise::backward
