#include "templates/AttentionBackward/QuerySums.h"

#include "templates/Kit/Ir/Vectors.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise::backward {
namespace {

enum Word { Slice, Token, Tile, Turn, Words };

/// Without TMA an atomic adds one float, and a warp's would touch half of eight sectors. So there
/// eight rows lie interleaved, in runs of the even and then the odd ones of eight columns.
bool interleaves(const Target &target) { return target.roles && !target.tma; }

Val addressOf(KernelBuilder &k, const Plan &plan, const Val &row, const Val &place) {
  const Val sums = k.wideArgument(plan.querySums);
  if (!interleaves(plan.target))
    return sums + row.u64() * (4 * plan.depth) + (place * 4).u64();
  // Within a warp's columns, the last term is a constant.
  const int span = static_cast<int>(llvm::bit_ceil<unsigned>(plan.depth)) /
                   plan.schedule.acrossQueries(plan.target);
  return sums + (row & -8).u64() * (4 * plan.depth) +
         ((row & 7) * 16 + (place & 3) * 4 + (place & -span) * 32).u64() +
         ((place & (span - 4)) * 32).u64();
}

} // namespace

QuerySums::QuerySums(KernelBuilder &k, const Plan &plan, const StripOrder &order)
    : k(k), plan(plan), order(order),
      cols(plan.schedule.sumCols > 0 ? plan.schedule.sumCols : plan.depth) {
  const Schedule &s = plan.schedule;
  if (s.writers == 0)
    return;
  const int writers = s.writers * k.target.lanes;
  places.emplace(k, k.getType<tile::PipelineType>(4, s.loaders, writers, Words, /*gathers=*/false));
  tiles.emplace(k, k.getType<tile::PipelineType>(s.sumStages, s.allConsumers(k.target), writers, 0,
                                                 /*gathers=*/false));
  buffer = k.alloc(s.sumStages, s.cols, cols, k.getF32Type());
}

/// Each part that passes through the buffer has a share of every group's columns.
Val QuerySums::placeOf(const Plan &plan, const Val &col) {
  const Schedule &s = plan.schedule;
  if (s.writers == 0)
    return col;
  const int groups = s.acrossQueries(plan.target), width = plan.depth / groups;
  const int share = s.sumCols > 0 ? s.sumCols / groups : width;
  const Val place = col % width / share * (share * groups) + col / width * share + col % share;
  return (place & ~31) | (place & 24) >> 1 | (place & 4) << 2;
}

Vals QuerySums::read(KernelBuilder &k, const Plan &plan, const Val &row, const Val &col) {
  Vals vectors;
  for (const int offset : {0, 4})
    vectors.append(
        fetchVectors(k, addressOf(k, plan, row, placeOf(plan, col + offset)), k.getF32Type(), 4));
  const Vals x = toFloats(vectors);
  return interleaves(plan.target) ? Vals{x[0], x[4], x[1], x[5], x[2], x[6], x[3], x[7]} : x;
}

void QuerySums::addByAtomics(const Val &sums, const Val &firstRow, const Val &real) const {
  if (!interleaves(k.target)) {
    const Val first = addressOf(k, plan, firstRow, k.i32(0));
    return k.add(sums, plan.depth, [&](Val row) {
      return Access{first + (row * (4 * plan.depth)).u64(), row < real};
    });
  }
  tile::Layout places = tile::encodingOf(sums.type()).getLayout();
  places.threads[0].stride = 1, places.values[0].stride = 4;
  k.scatterAdd(k.reinterpret(sums, places), [&](Val row, Val place) {
     return Access{addressOf(k, plan, firstRow + row, place), row < real};
   }).setDense(true);
}

Val QuerySums::sliceOf(const Work &work) const {
  const Val slice = plan.sliceOf(k, work.batch, work.head, plan.dQ);
  return plan.halves > 1 ? slice + plan.halfOf(work) * k.intArgument(plan.slices) : slice;
}

void QuerySums::announce(const Work &work, const Step &step) {
  if (!places)
    return;
  places->seek(step.index);
  places->tell(
      {sliceOf(work), work.kvStart + step.begin, order.tileOf(work, step.begin), step.turn});
}

void QuerySums::close(const Val &steps) {
  if (!places)
    return;
  places->seek(steps);
  places->tell(Vals(Words, k.i32(-1)));
}

void QuerySums::inTurn(const Val &slice, const Val &tile, const Val &turn,
                       Emitter::Body body) const {
  if (!plan.ordered)
    return body();
  k.inOrder(k.wideArgument(plan.queryTurns) +
                (slice.u64() * k.wideArgument(plan.queryTiles) + tile.u64()) * 4,
            turn, body);
}

void QuerySums::add(const Val &sums, const Work &work, const Step &step) {
  const Val begin = step.begin, real = work.kvLen - begin;
  if (!tiles) {
    const Val first = sliceOf(work) * k.intArgument(plan.dQ.tokens()) + work.kvStart + begin;
    return inTurn(sliceOf(work), order.tileOf(work, begin), step.turn,
                  [&] { addByAtomics(sums, first, real); });
  }
  using tile::Axis;
  tile::Layout permuted =
      tile::encodingOf(k.tileType(plan.schedule.cols, cols, plan.schedule.acrossQueries(k.target)))
          .getLayout();
  permuted.threads[0] = {2, Axis::Col, 16};
  permuted.threads.insert(permuted.threads.begin(), {2, Axis::Col, 2});
  const int blocks = std::exchange(permuted.values[2], {4, Axis::Col, 4}).size / 4;
  if (blocks > 1)
    permuted.values.insert(permuted.values.begin() + 3, {blocks, Axis::Col, 32});
  const auto put = [&](const Val &rows) {
    tiles->seek(step.index * (plan.depth / cols));
    for (int part = 0; part < plan.depth / cols; ++part) {
      tiles->acquire();
      k.put(k.reinterpret(rows, permuted, part * permuted.valueCount()), tiles->stageOf(buffer));
      tiles->commit();
      tiles->advance();
    }
  };
  // The rows past a packed sequence are the next one's, which a NaN in this one must not reach.
  k.when(
      plan.tensors.geometry.packed() ? real < plan.schedule.cols : k.flag(false),
      [&] {
        put(k.map(sums.type(), {sums}, [&](Val row, Val, const Vals &x) {
          return Vals{select(row < real, x[0], 0.0)};
        })[0]);
      },
      [&] { put(sums); });
}

/// Writers take the tiles in rotation, since a turn lasts until the sums have changed.
void QuerySums::write(int writer) {
  const Formula tokens = plan.dQ.tokens();
  const Val map = k.tensorMap({.dtype = DType::F32,
                               .address = plan.querySums,
                               .sizes = {std::to_string(plan.depth), tokens,
                                         formatv("{0} * {1}", plan.slices, plan.halves)},
                               .byteStrides = {std::to_string(4 * plan.depth),
                                               formatv("{0} * {1}", tokens, 4 * plan.depth)},
                               .box = {"32", std::to_string(plan.schedule.cols), "1"}});
  Var count = k.i32(0);
  const auto next = [&] {
    Vals message = places->take(/*forMatmul=*/false);
    places->release();
    places->advance();
    message.insert(message.begin(), message[Slice] >= 0);
    return message;
  };
  k.loopAndAHalf(next, [&](const Vals &place) {
    const auto pass = [&](bool adds) {
      k.forRange(k.i32(0), plan.depth, cols, [&](const Val &col) {
        tiles->take(/*forMatmul=*/false);
        if (adds) {
          k.tmaAdd(map, {col, place[Token], place[Slice]}, tiles->stageOf(buffer));
          k.awaitStores();
        }
        tiles->release();
        tiles->advance();
      });
    };
    k.when(
        count % plan.schedule.writers == writer,
        [&] { inTurn(place[Slice], place[Tile], place[Turn], [&] { pass(true); }); },
        [&] { pass(false); });
    count = count + 1;
  });
}

} // namespace lanewise::backward
