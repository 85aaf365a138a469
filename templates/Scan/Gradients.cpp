// A block takes one chunk of one head at a time, in tiles of 64 by 64.
//
// The gradient of the log decay at token t sums the terms whose decay spans t. That is a sum over
// the tokens from t on, of what ends at each less what starts there.
#include "templates/Scan/ChannelDecays.h"
#include "templates/Scan/Feed.h"
#include "templates/Scan/Kernels.h"
#include "templates/Scan/Mods.h"
#include "templates/Scan/TileWriter.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The turns of the feed, each of up to three tiles.
class GradientTurns {
public:
  explicit GradientTurns(const Chunk &chunk)
      : chunk(chunk), k(chunk.k), scan(chunk.scan), slopes(scan) {}

  ScanFeed::Turn updates(const Val &v) const {
    return {dOutOf(chunk, v, slopes.scalesY), chunk.channels(Part::Updates, v), dUpdates(v)};
  }
  /// The third has what the output mod has sent straight to `v`.
  ScanFeed::Turn values(const Val &v) const {
    return {chunk.valueSlice("v", v), chunk.channels(Part::DUpdates, v),
            slopes.passesV ? std::optional(chunk.valueSlice("d_v", v)) : std::nullopt};
  }
  ScanFeed::Turn overlaps() const { return {chunk.whole(Part::Overlaps)}; }
  ScanFeed::Turn keys(const Val &c) const {
    return {chunk.grouped("q", c * scan.keyWidth, scan.keyWidth),
            chunk.grouped("k", c * scan.keyWidth, scan.keyWidth)};
  }
  ScanFeed::Turn state(const Val &c, const Val &v) const {
    return {corner(Part::States, c, v), dOutOf(chunk, v, slopes.scalesY), dUpdates(v)};
  }
  ScanFeed::Turn dState(const Val &c, const Val &v) const {
    return {corner(Part::DStates, c, v), chunk.channels(Part::Updates, v)};
  }

  void forEachValueSlice(function_ref<void(Val)> body) const {
    k.forRange(k.i32(0), scan.valueSlices(), 1, body);
  }
  void forEachKeySlice(function_ref<void(Val)> body) const {
    k.forRange(k.i32(0), scan.keySlices(), 1, body);
  }

  /// In the order in which `ChunkGradients` uses them.
  void sendAll(ScanFeed &feed) const {
    forEachValueSlice([&](const Val &v) {
      feed.send(updates(v));
      feed.send(values(v));
    });
    if (!scan.byChannel)
      forEachKeySlice([&](const Val &c) { feed.send(keys(c)); });
    else if (scan.delta)
      feed.send(overlaps());
    forEachKeySlice([&](const Val &c) {
      forEachValueSlice([&](const Val &v) {
        feed.send(state(c, v));
        feed.send(dState(c, v));
      });
      feed.send(keys(c));
    });
  }

private:
  std::optional<RowSource> dUpdates(const Val &v) const {
    return scan.delta ? std::optional(chunk.channels(Part::DUpdates, v)) : std::nullopt;
  }
  RowSource corner(Part part, const Val &c, const Val &v) const {
    return chunk.block(part, v * scan.valueWidth, scan.valueWidth, c * scan.keyWidth,
                       scan.keyWidth);
  }

  const Chunk &chunk;
  KernelBuilder &k;
  const Scan &scan;
  OutputSlopes slopes;
};

class ChunkGradients : ScanTiles {
public:
  ChunkGradients(const Chunk &chunk, ScanFeed &feed)
      : ScanTiles(chunk.k, chunk.scan), chunk(chunk), feed(feed), turns(chunk),
        writer(k, scan, chunkSize), line(k.perRow(square)), steps(chunk.read(Column::Step, line)),
        queryNorms(chunk.read(Column::QueryNorm, line)),
        keyNorms(chunk.read(Column::KeyNorm, line)), dScores(newBuffer(scan.operand)),
        dOverlaps(scan.delta ? newBuffer(scan.operand) : Val()), dSteps(k.fill(line, 0)),
        ending(dSteps), starting(dSteps), throughout(dSteps) {}

  void run() {
    takePairs();
    turns.forEachKeySlice([&](const Val &c) { takeKeySlice(c); });
    const Val dBeta = ScanMod::stepOf(chunk).pullBack(dSteps)[0];
    k.when(k.intArgument("d_beta.given") != 0,
           [&] { chunk.tokens("d_beta", scan.betaType, k.i32(0), 1).store(k, dBeta); });
    if (!scan.decays || scan.byChannel)
      return;
    const Val before = k.scan(tile::Reduction::Sum, starting, tile::Along::Cols);
    const Val dLogs =
        map({sumFromHereOn(ending), before, starting, colSums(throughout),
             chunk.read(Column::Whole, line)},
            [](Val, Val, const Vals &x) { return x[0] + (x[1] - x[2]) + x[3] * x[4]; });
    chunk.tokens("d_g", scan.gType, k.i32(0), 1)
        .store(k, ScanMod::gateOf(chunk).pullBack(dLogs)[0]);
  }

private:
  /// What reaches a slice of the key channels through the state.
  struct StateTerms {
    Var dQueries, dKnown, dAdded; ///< dO·Sᵀ, W·Sᵀ and U·dSᵀ
    Var dDecay;                   ///< S·dS, summed along one axis.
  };

  /// With `mma.sync`, ptxas would start the next matmul's loads so early that it spills.
  void keepLoadsApart() const {
    if (k.target.multipliesByWarp())
      k.sync();
  }

  Val sumFromHereOn(const Val &terms) const {
    return k.scan(tile::Reduction::Sum, terms, tile::Along::Cols, /*reverse=*/true);
  }

  /// Finds the values' gradients, and those of the products of pairs of tokens.
  void takePairs() {
    Var ofScores = k.fill(square, 0), ofOverlaps = ofScores;
    turns.forEachValueSlice([&](const Val &v) {
      feed.use(turns.updates(v), [&](const Vals &in) {
        const Val started = k.matmul(in[0], in[1], ofScores);
        if (scan.delta)
          ofOverlaps = product(transposed(in[2]), in[1], ofOverlaps);
        ofScores = k.wait(started);
      });
      feed.use(turns.values(v), [&](const Vals &in) {
        const Val dUpdates = k.loadTransposed(in[1], square);
        dSteps = plus(dSteps, rowDots(dUpdates, k.load(in[0])));
        const Val dValues = times(dUpdates, steps);
        writer.store(OutputSlopes(scan).passesV ? plus(dValues, k.load(in[2])) : dValues,
                     chunk.valueSlice("d_v", v));
      });
    });
    if (scan.byChannel && scan.delta)
      feed.use(turns.overlaps(),
               [&](const Vals &in) { dSteps = minus(dSteps, rowDots(ofOverlaps, k.load(in[0]))); });

    const Type across = k.perCol(square);
    Val weights =
        scan.byChannel
            ? masked(k.fill(square, 1), [](Val row, Val col) { return col <= row; })
            : decayBetween({chunk.read(Column::High, line), chunk.read(Column::Low, line),
                            chunk.read(Column::High, across), chunk.read(Column::Low, across)});
    if (scan.normalises)
      weights = times(weights, chunk.read(Column::KeyNorm, across));
    ofScores = times(times(ofScores, weights), queryNorms);
    share(ofScores, dScores);
    if (scan.delta) {
      ofOverlaps = map({ofOverlaps, weights, keyNorms}, [](Val row, Val col, const Vals &x) {
        return select(col < row, -x[0] * x[1] * x[2], 0.0);
      });
      share(times(ofOverlaps, steps), dOverlaps);
    }
    if (!scan.byChannel)
      weighPairs(ofScores, ofOverlaps);
  }

  /// With decay by head, each pair's share of the loss bears on the log decays between its tokens.
  void weighPairs(const Val &ofScores, const Val &ofOverlaps) {
    Var scores = k.fill(square, 0), overlaps = scores;
    turns.forEachKeySlice([&](const Val &c) {
      feed.use(turns.keys(c), [&](const Vals &in) {
        const Val started = k.matmul(in[0], transposed(in[1]), scores);
        if (scan.delta)
          overlaps = product(in[1], transposed(in[1]), overlaps);
        scores = k.wait(started);
      });
    });
    Val shares = masked(times(scores, ofScores), [](Val row, Val col) { return col < row; });
    if (scan.delta) {
      const Val ofSteps = times(overlaps, ofOverlaps);
      dSteps = plus(dSteps, rowSums(ofSteps));
      shares = plus(shares, times(ofSteps, steps));
    }
    const Val started = k.transpose(colSums(shares));
    ending = minus(rowSums(shares), k.target.lanes == 1 ? started : k.convertLayout(started, line));
  }

  void takeKeySlice(const Val &c) {
    const Val zeros = k.fill(square, 0);
    StateTerms terms{zeros, zeros, zeros, k.fill(scan.byChannel ? k.perCol(square) : line, 0)};
    turns.forEachValueSlice([&](const Val &v) {
      Val state;
      feed.use(turns.state(c, v), [&](const Vals &in) {
        const Val started = k.matmul(in[1], in[0], terms.dQueries);
        state = k.load(in[0]);
        if (scan.delta)
          terms.dKnown = product(transposed(in[2]), in[0], terms.dKnown);
        terms.dQueries = k.wait(started);
      });
      feed.use(turns.dState(c, v), [&](const Vals &in) {
        const Val started = k.matmul(transposed(in[1]), in[0], terms.dAdded);
        const Val both = times(state, k.load(in[0]));
        terms.dDecay = plus(terms.dDecay, scan.byChannel ? colSums(both) : rowSums(both));
        terms.dAdded = k.wait(started);
      });
    });
    feed.use(turns.keys(c), [&](const Vals &in) {
      scan.byChannel ? finishChannels(c, terms, in) : finishHead(c, terms, in[0], in[1]);
    });
  }

  void finishHead(const Val &c, const StateTerms &terms, const Val &queries, const Val &keys) {
    const Val fromStart = chunk.read(Column::FromStart, line);
    const Val dQueries = times(terms.dQueries, times(queryNorms, fromStart));
    ending = plus(ending, rowDots(dQueries, k.load(queries)));
    keep(Part::DQueries, "d_q", c, product(dScores, keys, dQueries));

    Val dKeys = times(terms.dAdded, times(keyNorms, chunk.read(Column::ToEnd, line)));
    starting = plus(starting, rowDots(dKeys, k.load(keys)));
    throughout = plus(throughout, terms.dDecay);
    if (scan.delta) {
      const Val dKnown = times(terms.dKnown, times(keyNorms, fromStart));
      const Val ofSteps = rowDots(dKnown, k.load(keys));
      dSteps = minus(dSteps, ofSteps);
      ending = minus(ending, times(ofSteps, steps));
      dKeys = product(dOverlaps, keys, minus(dKeys, times(dKnown, steps)));
      keepLoadsApart();
      dKeys = product(transposed(dOverlaps), keys, dKeys);
      keepLoadsApart();
    }
    keep(Part::DKeys, "d_k", c, product(transposed(dScores), queries, dKeys));
  }

  void finishChannels(const Val &c, const StateTerms &terms, const Vals &in) {
    const Val &queries = in[0], &keys = in[1], &laterSide = in[2]; // The turn left the last empty.
    const ScanMod gate = ScanMod::gateOf(chunk, c);
    const ChannelDecays decays(k, scan, gate.apply(square, {}, logTwoOfDecay));

    Var dKeys = times(times(terms.dAdded, keyNorms), decays.toEnd());
    const Val fromStart = decays.fromStart();
    Var dQueries = times(times(terms.dQueries, queryNorms), fromStart);
    const Val added = times(dKeys, k.load(keys));
    const Val whole = k.map(k.perCol(square), {}, [&](Val, Val col, const Vals &) {
      const Val channel = c * scan.keyWidth + min(col, scan.keyWidth - 1);
      return Vals{k.read(chunk.address(Part::Decays, k.i32(0), channel), k.getF32Type())};
    })[0];
    const Val toEnd = plus(colSums(added), times(whole, terms.dDecay));
    Var net = minus(times(dQueries, k.load(queries)), added);
    if (scan.delta) {
      const Val dKnown = times(times(terms.dKnown, keyNorms), fromStart);
      const Val ofSteps = times(dKnown, k.load(keys));
      dSteps = minus(dSteps, rowSums(ofSteps));
      net = minus(net, times(ofSteps, steps));
      dKeys = minus(dKeys, times(dKnown, steps));
    }

    const Val earlierKeys = newBuffer(scan.operand);
    decays.forEachPass([&](const ChannelDecays::Pass &pass) {
      share(times(pass.earlier, k.load(keys)), earlierKeys);
      // What a pair adds at its later token and takes at its earlier one are the same product.
      const auto addPairs = [&](const Val &pairs, const Val &later, Var &dLater) {
        share(times(pass.later, k.load(later)), laterSide);
        const auto backwards = [&](Val row, Val col) { return pass.pairsBack(row, col); };
        const Val ofLater =
            product(pass.isOnly() ? pairs : masked(k.load(pairs), backwards), earlierKeys);
        dLater = plus(dLater, times(ofLater, pass.later));
        net = plus(net, times(ofLater, k.load(laterSide)));
        const auto onwards = [&](Val row, Val col) { return pass.pairsOn(row, col); };
        const Val ofEarlier = product(
            pass.isOnly() ? transposed(pairs) : masked(k.loadTransposed(pairs, square), onwards),
            laterSide);
        dKeys = plus(dKeys, times(ofEarlier, pass.earlier));
        net = minus(net, times(ofEarlier, k.load(earlierKeys)));
      };
      addPairs(dScores, queries, dQueries);
      if (scan.delta)
        addPairs(dOverlaps, keys, dKeys);
    });
    keep(Part::DQueries, "d_q", c, dQueries);
    keep(Part::DKeys, "d_k", c, dKeys);
    chunk.tokens("d_g", scan.gType, c * scan.keyWidth, scan.keyWidth)
        .store(k, gate.pullBack(plus(sumFromHereOn(net), toEnd))[0]);
  }

  /// Stores a slice of the gradient of `q` or `k`, in its tensor if it is complete.
  void keep(Part part, const char *name, const Val &c, const Val &gradient) const {
    const Val firstCol = c * scan.keyWidth, partial = k.intArgument(needsGroupSums(scan)) != 0;
    const RowSource own = chunk.block(part, k.i32(0), chunkSize, firstCol, scan.keyWidth);
    const RowSource final = chunk.grouped(name, firstCol, scan.keyWidth);
    const auto either = [&](Val token) {
      return Access{select(partial, own.row(token).address, final.row(token).address),
                    chunk.has(token)};
    };
    writer.store(gradient, {scan.dtype, scan.keyWidth, either});
  }

  const Chunk &chunk;
  ScanFeed &feed;
  GradientTurns turns;
  TileWriter writer;
  Type line;
  Val steps, queryNorms, keyNorms;
  Val dScores, dOverlaps; ///< Buffers, with the gradients of q·k and k·k.
  Var dSteps;
  /// With decay by head, the terms whose decay ends at a token less those of pairs that start
  /// there; those that run from a token to the chunk's end; and those that span the chunk.
  Var ending, starting, throughout;
};

} // namespace

void buildChunkGradients(ModuleOp variant, const Scan &scan, const ScanSchedule &schedule) {
  // On Hopper, a block that has a core to itself stays, so that its loads run on into the next
  // chunk.
  const bool stays = scan.target.asyncMatmul && schedule.gradientResidents == 1;
  KernelBuilder k(variant, "scan_gradients", scan.target, ScanFeed::threads(scan.target),
                  stays ? "min(" + scan.records + ", cores)" : scan.records);
  ScanFeed feed(k, schedule.gradientStages);
  for (int tile = 0; tile < 3; ++tile)
    feed.add(chunkSize, chunkSize, scan.operand);
  const auto forEachChunk = [&](function_ref<void(const Chunk &)> body) {
    const Val heads = k.intArgument(scan.heads);
    const auto take = [&](const Val &record) {
      scan.inSlot(k, record / heads, [&](const ScanRow &row, const Val &index) {
        body(Chunk(k, scan, row, index, record % heads));
      });
    };
    if (stays)
      k.forRange(k.blockId(), k.intArgument(scan.records), k.blockCount(), take);
    else
      take(k.blockId());
  };
  feed.run(
      schedule.gradientResidents, /*loaderRegisters=*/56,
      [&] { forEachChunk([&](const Chunk &chunk) { GradientTurns(chunk).sendAll(feed); }); },
      [&] { forEachChunk([&](const Chunk &chunk) { ChunkGradients(chunk, feed).run(); }); });
}

} // namespace lanewise
