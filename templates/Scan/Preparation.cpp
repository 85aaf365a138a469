// A block takes one chunk of one head.
#include "templates/Scan/ChannelDecays.h"
#include "templates/Scan/Kernels.h"
#include "templates/Scan/Mods.h"
#include "templates/Scan/TileWriter.h"

using namespace mlir;

namespace lanewise {
namespace {

/// With decay by head. Gives `High` and `Low`.
Vals sumLogDecays(const Chunk &chunk, const Val &own) {
  KernelBuilder &k = chunk.k;
  const ScanTiles tiles(k, chunk.scan);
  constexpr double grain = 0x1.8p15; // Adding it rounds to a multiple of 2^-8.
  const Vals parts = k.map(own.type(), {own}, [](Val, Val, const Vals &x) {
    const Val high = (x[0] + grain) - grain;
    return Vals{high, x[0] - high};
  });
  Vals sums;
  for (const Val &part : parts)
    sums.push_back(k.scan(tile::Reduction::Sum, part, tile::Along::Cols));
  const Vals decays = k.map(
      own.type(), {sums[0], sums[1], tiles.colSums(parts[0]), tiles.colSums(parts[1])},
      [](Val, Val, const Vals &x) {
        return Vals{exp2(x[0] + x[1]), exp2((x[2] - x[0]) + (x[3] - x[1])), exp2(x[2] + x[3])};
      });
  chunk.write(Column::High, sums[0]);
  chunk.write(Column::Low, sums[1]);
  chunk.write(Column::FromStart, decays[0]);
  chunk.write(Column::ToEnd, decays[1]);
  chunk.write(Column::Whole, decays[2]);
  return sums;
}

class Preparation : ScanTiles {
public:
  Preparation(KernelBuilder &k, const Scan &scan, const Chunk &chunk)
      : ScanTiles(k, scan), chunk(chunk), line(k.perRow(square)), overlaps(k.fill(square, 0)),
        scores(overlaps), querySquares(k.fill(line, 0)), keySquares(querySquares) {}

  void run() {
    // These reads travel while the queries and keys do.
    const Val steps = ScanMod::stepOf(chunk).apply(line);
    const Val gates =
        scan.byChannel ? Val() : ScanMod::gateOf(chunk).apply(line, {}, logTwoOfDecay);
    if (scan.byChannel)
      k.forRange(k.i32(0), scan.keySlices(), 1, [&](const Val &slice) { takeChannels(slice); });
    else if (scan.delta || scan.normalises)
      takeHead();
    chunk.write(Column::Step, steps);
    const Vals logs = scan.byChannel ? Vals() : sumLogDecays(chunk, gates);

    const Val queryNorms = times(norms(querySquares), k.map(line, {}, [&](Val, Val, const Vals &) {
      return Vals{scan.scale.value(k)};
    })[0]);
    const Val keyNorms = norms(keySquares);
    if (scan.normalises) {
      chunk.write(Column::QueryNorm, queryNorms);
      chunk.write(Column::KeyNorm, keyNorms);
    }
    const Val minusSteps =
        map({keyNorms, steps}, [](Val, Val, const Vals &x) { return -x[0] * x[1]; });
    if (!scan.keepsScores())
      return;
    scores = times(scores, queryNorms);
    if (!scan.byChannel)
      weighPairs(decayBetween({logs[0], logs[1], across(logs[0]), across(logs[1])}));
    if (scan.normalises)
      weighPairs(across(keyNorms));
    chunk.whole(Part::Scores).store(k, scores);
    if (!scan.delta)
      return;
    const Val lower = masked(overlaps, [](Val row, Val col) { return col < row; });
    if (scan.byChannel && scan.backward)
      chunk.whole(Part::Overlaps).store(k, times(lower, keyNorms));
    chunk.whole(Part::Inverse).store(k, invert(times(lower, minusSteps)));
  }

private:
  void weighPairs(const Val &weights) {
    scores = times(scores, weights);
    overlaps = times(overlaps, weights);
  }

  /// A value for each row, as one for each column.
  Val across(const Val &perRow) const {
    const Val turned = k.transpose(perRow);
    return k.target.lanes == 1 ? turned : k.convertLayout(turned, k.perCol(square));
  }

  Val norms(const Val &squares) const {
    return k.map({squares},
                 [&](const Vals &x) { return scan.normalises ? inverseNorm(x[0]) : k.f32(1); });
  }

  /// So many columns of the queries and of the keys, in buffers of so many.
  std::pair<Val, Val> gather(const Val &firstCol, int cols, int room) {
    const Val queries = k.alloc(1, chunkSize, room, scan.operand);
    const Val keys = k.alloc(1, chunkSize, room, scan.operand);
    chunk.grouped("q", firstCol, cols).gather(k, queries);
    chunk.grouped("k", firstCol, cols).gather(k, keys);
    if (scan.normalises)
      for (auto [buffer, squares] : {std::pair(queries, &querySquares), {keys, &keySquares}}) {
        const Val values = k.load(buffer);
        *squares = plus(*squares, rowDots(values, values));
      }
    return {queries, keys};
  }

  void takeHead() {
    const auto [queries, keys] = gather(k.i32(0), scan.keyDim, scan.depth);
    if (!scan.delta)
      return;
    const Val started = k.matmul(queries, transposed(keys));
    overlaps = product(keys, transposed(keys));
    scores = k.wait(started);
  }

  void takeChannels(const Val &slice) {
    k.sync();
    const auto [queries, keys] = gather(slice * scan.keyWidth, scan.keyWidth, chunkSize);
    const Val own = ScanMod::gateOf(chunk, slice).apply(square, {}, logTwoOfDecay);
    const ChannelDecays decays(k, scan, own);
    const auto rowsOf = [&](Part part, int rows) {
      return chunk.block(part, k.i32(0), rows, slice * scan.keyWidth, scan.keyWidth);
    };
    rowsOf(Part::Decays, 1).store(k, k.map({colSums(own)}, [](const Vals &x) {
      return exp2(x[0]);
    }));
    const TileWriter writer(k, scan, chunkSize);
    const Val fromStart = decays.fromStart();
    writer.store(times(fromStart, k.load(queries)), rowsOf(Part::DecayedQueries, chunkSize));
    if (scan.delta)
      writer.store(times(fromStart, k.load(keys)), rowsOf(Part::KeysFromStart, chunkSize));
    writer.store(times(decays.toEnd(), k.load(keys)), rowsOf(Part::KeysToEnd, chunkSize));

    const Val decayedKeys = newBuffer(scan.operand);
    decays.forEachPass([&](const ChannelDecays::Pass &pass) {
      share(times(pass.earlier, k.load(keys)), decayedKeys);
      const auto addPairs = [&](Var &sums, const Val &later) {
        sums =
            map({sums, product(narrow(times(pass.later, k.load(later))), transposed(decayedKeys))},
                [&](Val row, Val col, const Vals &x) {
                  return select(pass.pairsBack(row, col), x[0] + x[1], x[0]);
                });
      };
      addPairs(scores, queries);
      if (scan.delta)
        addPairs(overlaps, keys);
    });
  }

  /// The inverse of I − `lower`, from those of its diagonal blocks, which double in size. Unlike a
  /// power series, that stays accurate when keys repeat.
  Val invert(const Val &lower) const {
    const Val whole = newBuffer(scan.fine), blocks = newBuffer(scan.fine);
    k.put(k.convert(lower, scan.fine), whole);
    Var inverse = map({lower}, [&](Val row, Val col, const Vals &x) {
      return select((row ^ col) == 1, x[0], select(row == col, 1.0, 0.0));
    });
    k.forRange(k.i32(1), chunkLevels, 1, [&](const Val &level) {
      share(inverse, blocks);
      // The product is 0 above the diagonal. Adjacent columns share a test.
      const Val half = 1 << level;
      const Val corners = masked(product(blocks, whole), [&](Val row, Val col) {
        return (((row ^ half) ^ (col & -2)) & -half) == 0;
      });
      inverse = product(k.convert(corners, scan.fine), blocks, inverse);
    });
    return inverse;
  }

  const Chunk &chunk;
  Type line;
  Var overlaps, scores; ///< Of keys with keys and of queries with keys, so far.
  Var querySquares, keySquares;
};

/// For a scan that needs nothing of its queries and keys here. One warp does that.
void prepareColumns(const Chunk &chunk) {
  const int lanes = chunk.k.target.lanes, each = chunkSize / lanes;
  tile::Layout layout{.threads = {{lanes, tile::Axis::Row, each}}};
  if (each > 1)
    layout.values = {{each, tile::Axis::Row, 1}};
  const Type line = chunk.k.tileType(layout);
  const Val gates = ScanMod::gateOf(chunk).apply(line, {}, logTwoOfDecay);
  chunk.write(Column::Step, ScanMod::stepOf(chunk).apply(line));
  sumLogDecays(chunk, gates);
}

} // namespace

void buildChunkPreparation(ModuleOp variant, const Scan &scan, const ScanSchedule &schedule) {
  const bool byWarp = !scan.keepsScores() && !scan.normalises && scan.target.lanes > 1;
  KernelBuilder k(variant, "scan_prepare", scan.target,
                  byWarp ? scan.target.lanes : chunkThreads(scan.target), scan.records);
  if (scan.delta && !scan.byChannel)
    k.setResidents(schedule.preparers);
  const Val heads = k.intArgument(scan.heads);
  scan.inSlot(k, k.blockId() / heads, [&](const ScanRow &row, const Val &index) {
    const Chunk chunk(k, scan, row, index, k.blockId() % heads);
    byWarp ? prepareColumns(chunk) : Preparation(k, scan, chunk).run();
  });
}

} // namespace lanewise
