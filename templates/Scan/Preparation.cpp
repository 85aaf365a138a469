// A block takes one chunk of one head.
#include "templates/Scan/Kernels.h"
#include "templates/Scan/Mods.h"

using namespace mlir;

namespace lanewise {
namespace {

class Preparation : ScanTiles {
public:
  Preparation(KernelBuilder &k, const Scan &scan, const Chunk &chunk)
      : ScanTiles(k, scan), chunk(chunk), line(k.perRow(square)), overlaps(k.fill(square, 0)),
        scores(overlaps), querySquares(k.fill(line, 0)), keySquares(querySquares),
        diagonal(querySquares) {}

  void run() {
    const Val steps = ScanMod::stepOf(chunk).apply(line);
    chunk.write(Column::Step, steps);
    Vals logs;
    if (!scan.byChannel)
      logs = sumLogDecays();
    if (scan.byChannel || scan.delta || scan.normalises)
      k.forRange(k.i32(0), scan.keySlices(), 1, [&](const Val &slice) { takeKeySlice(slice); });

    const Val queryNorms = times(norms(querySquares), k.map(line, {}, [&](Val, Val, const Vals &) {
      return Vals{scan.scale.value(k)};
    })[0]);
    const Val keyNorms = norms(keySquares);
    chunk.write(Column::QueryNorm, queryNorms);
    chunk.write(Column::KeyNorm, keyNorms);
    const Val ofKeys = scan.normalises ? across(keyNorms) : k.fill(k.perCol(square), 1);
    if (scan.byChannel)
      chunk.whole(Part::Scores)
          .store(k,
                 map({scores, diagonal, queryNorms, ofKeys}, [](Val row, Val col, const Vals &x) {
                   return select(row == col, x[1], x[0]) * x[2] * x[3];
                 }));
    if (!scan.delta)
      return;
    Val lower = map({overlaps, keyNorms, ofKeys}, [](Val row, Val col, const Vals &x) {
      return select(col < row, x[0] * x[1] * x[2], 0.0);
    });
    if (!scan.byChannel)
      lower = times(lower, decayBetween({logs[0], logs[1], across(logs[0]), across(logs[1])}));
    else if (scan.backward)
      chunk.whole(Part::Overlaps).store(k, lower);
    chunk.whole(Part::Inverse).store(k, invert(times(lower, steps)));
  }

private:
  /// A value for each row, as one for each column.
  Val across(const Val &perRow) const {
    const Val turned = k.transpose(perRow);
    return k.target.lanes == 1 ? turned : k.convertLayout(turned, k.perCol(square));
  }

  Val norms(const Val &squares) const {
    return k.map({squares},
                 [&](const Vals &x) { return scan.normalises ? inverseNorm(x[0]) : k.f32(1); });
  }

  /// With decay by head. Gives `High` and `Low`.
  Vals sumLogDecays() const {
    constexpr double grain = 0x1.8p15; // Adding it rounds to a multiple of 2^-8.
    const Val own = ScanMod::gateOf(chunk).apply(line, {}, logTwoOfDecay);
    const Vals parts = k.map(line, {own}, [](Val, Val, const Vals &x) {
      const Val high = (x[0] + grain) - grain;
      return Vals{high, x[0] - high};
    });
    Vals sums;
    for (const Val &part : parts)
      sums.push_back(k.scan(tile::Reduction::Sum, part, tile::Along::Cols));
    const Vals decays = k.map(line, {sums[0], sums[1], colSums(parts[0]), colSums(parts[1])},
                              [](Val, Val, const Vals &x) {
                                return Vals{exp2(x[0] + x[1]), exp2((x[2] - x[0]) + (x[3] - x[1])),
                                            exp2(x[2] + x[3])};
                              });
    chunk.write(Column::High, sums[0]);
    chunk.write(Column::Low, sums[1]);
    chunk.write(Column::FromStart, decays[0]);
    chunk.write(Column::ToEnd, decays[1]);
    chunk.write(Column::Whole, decays[2]);
    return sums;
  }

  void takeKeySlice(const Val &slice) {
    const auto gathered = [&](const char *name, Var &squares) {
      const Val buffer = newBuffer(scan.operand);
      chunk.grouped(name, slice * scan.keyWidth, scan.keyWidth).gather(k, buffer);
      if (scan.normalises) {
        const Val values = k.load(buffer);
        squares = plus(squares, rowDots(values, values));
      }
      return buffer;
    };
    k.sync();
    const Val keys = gathered("k", keySquares);
    const Val queries = scan.normalises || scan.byChannel ? gathered("q", querySquares) : Val();
    if (scan.byChannel)
      takeChannels(slice, queries, keys);
    else if (scan.delta)
      overlaps = product(keys, transposed(keys), overlaps);
  }

  void takeChannels(const Val &slice, const Val &queries, const Val &keys) {
    const Val own = ScanMod::gateOf(chunk, slice).apply(square, {}, logTwoOfDecay);
    const Val logs = newBuffer(scan.fine);
    share(own, logs);
    const auto keep = [&](Part part, int rows, const Val &tile) {
      chunk.block(part, k.i32(0), rows, slice * scan.keyWidth, scan.keyWidth).store(k, tile);
    };
    keep(Part::Decays, 1, k.map({colSums(own)}, [](const Vals &x) { return exp2(x[0]); }));
    const Val fromStart = decayFromStart(logs);
    keep(Part::DecayedQueries, chunkSize, times(fromStart, k.load(queries)));
    if (scan.delta)
      keep(Part::KeysFromStart, chunkSize, times(fromStart, k.load(keys)));
    keep(Part::KeysToEnd, chunkSize, times(decayToEnd(logs), k.load(keys)));
    diagonal = plus(diagonal, rowDots(k.load(queries), k.load(keys)));

    const Val decayedKeys = newBuffer(scan.operand);
    k.forRange(k.i32(0), chunkLevels, 1, [&](const Val &level) {
      const Val decay = decayToMiddle(logs, level);
      share(times(decay, k.load(keys)), decayedKeys);
      const auto addPairs = [&](Var &sums, const Val &later) {
        sums = map({sums, product(later, transposed(decayedKeys))},
                   [&](Val row, Val col, const Vals &x) {
                     return select(areSplitAt(level, row, col), x[0] + x[1], x[0]);
                   });
      };
      addPairs(scores, narrow(times(decay, k.load(queries))));
      if (scan.delta)
        addPairs(overlaps, decayedKeys);
    });
  }

  /// The inverse of I + `lower`, from those of its diagonal blocks, which double in size. Unlike a
  /// power series, that stays accurate when keys repeat.
  Val invert(const Val &lower) const {
    const Val whole = newBuffer(scan.fine), blocks = newBuffer(scan.fine);
    k.put(k.convert(lower, scan.fine), whole);
    Var inverse = map({lower}, [&](Val row, Val col, const Vals &x) {
      return select(areSplitAt(k.i32(0), row, col), -x[0], select(row == col, 1.0, 0.0));
    });
    k.forRange(k.i32(1), chunkLevels, 1, [&](const Val &level) {
      share(inverse, blocks);
      const Val corners = map({product(blocks, whole)}, [&](Val row, Val col, const Vals &x) {
        return select(areSplitAt(level, row, col), -x[0], 0.0);
      });
      inverse = product(k.convert(corners, scan.fine), blocks, inverse);
    });
    return inverse;
  }

  const Chunk &chunk;
  Type line;
  Var overlaps, scores; ///< Of keys with keys and of queries with keys, so far.
  Var querySquares, keySquares, diagonal;
};

} // namespace

void buildChunkPreparation(ModuleOp variant, const Scan &scan) {
  KernelBuilder k(variant, "scan_prepare", scan.target, chunkThreads(scan.target), scan.records);
  const Val heads = k.intArgument(scan.heads);
  scan.inSlot(k, k.blockId() / heads, [&](const ScanRow &row, const Val &index) {
    const Chunk chunk(k, scan, row, index, k.blockId() % heads);
    Preparation(k, scan, chunk).run();
  });
}

} // namespace lanewise
