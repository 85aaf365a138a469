// The sparse MLA kernel. A tile of latents is loaded once, and is the keys and then the values of
// one query's heads.
//
// Where there are roles, one loads, one scores, and two matmul groups each sum half the output's
// columns, which no one group has the registers for. Each role walks the plan for itself.

#include "templates/SparseMla/Schedule.h"

#include "dialects/Tile/Launch.h"
#include "templates/Kit/Feeds/Loader.h"
#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Merging/Results.h"
#include "templates/Kit/Softmax/Scaling.h"
#include "templates/SparseMla/Contents.h"
#include "templates/SparseMla/Latents.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr int loaders = 128;

/// Turns one piece's products into weights.
class Scorer {
public:
  Scorer(KernelBuilder &k, lw::SparseMlaOp op, const Piece &piece, const MlaSchedule &schedule)
      : k(k), piece(piece), type(k.tileType(schedule.rows, schedule.cols)),
        scaling(k, Scale(op.getScale()), op.getScore().empty()),
        softmax(k, type, scaling.folded()) {
    if (!op.getScore().empty())
      mod.emplace(k, op.getScore(), piece, type, ArrayRef<StagedValue>());
    if (op.getStatistics())
      highest.emplace(k.fill(k.perThread(type), minusInfinity));
  }

  Val weigh(const Val &products, const LatentTile &tile, Type element,
            OnlineSoftmax::Shrink shrink) {
    auto keys = [&](bool mixed) {
      return k.map(type, {},
                   [&](Val, Val col, const Vals &) { return Vals{tile.kv(col, mixed)}; })[0];
    };
    Var scores = mod ? mod->applyAt(products, keys(/*mixed=*/true),
                                    [&](Val product) { return scaling.times(product); })
                     : scaling.apply(products);
    auto mask = [&](bool mixed) {
      scores = k.map({scores, keys(mixed)},
                     [](const Vals &x) { return select(x[1] >= 0, x[0], minusInfinity); });
    };
    k.when(!tile.isFull(),
           [&] { k.when(tile.isMixed(), [&] { mask(true); }, [&] { mask(false); }); });
    if (highest)
      *highest = k.map({*highest, k.reduce(tile::Reduction::Max, scores, highest->type())},
                       [](const Vals &x) { return max(x[0], x[1]); });
    return softmax.absorb({.values = scores, .mayClimb = mod && mod->biasesByPosition()}, element,
                          shrink);
  }

  OnlineSoftmax::Totals finish(const Val &lostPages) {
    if (!k.target.synchronous)
      softmax.poisonIf((!piece.sound) | lostPages);
    Val sinks = sinksOf(k, piece, k.perRow(type));
    if (highest) // An infinite sink then gives an output of 0.
      sinks = k.map({sinks}, [](const Vals &x) { return select(x[0] > 0x1p127, 0x1p127, x[0]); });
    return softmax.finish(sinks);
  }

  /// Those of `lw::statisticNames`, if the op has them. It comes after `finish`.
  Vals statistics() const {
    if (!highest)
      return {};
    const Val keyLse = softmax.finish(k.fill(k.perRow(type), minusInfinity)).lse;
    const Val scale = scaling.folded().value(k);
    return {keyLse, k.map({k.reduce(tile::Reduction::Max, *highest, keyLse.type()), keyLse},
                          [&](const Vals &x) { return select(x[1] == x[1], x[0] * scale, x[1]); })};
  }

private:
  KernelBuilder &k;
  const Piece &piece;
  Type type;
  Scaling scaling;
  OnlineSoftmax softmax;
  std::optional<TileMod> mod;
  std::optional<Var> highest; ///< Of each thread's scores in each row.
};

class MlaKernel {
public:
  MlaKernel(KernelBuilder &k, lw::SparseMlaOp op, const MlaSchedule &schedule, const Pieces &pieces)
      : k(k), op(op), schedule(schedule), pieces(pieces),
        operand(k.target.halfMatmul ? op.getDtype() : k.getF32Type()), buffers(k, op, schedule) {}

  void runSerially() const {
    k.make<tile::AwaitPriorOp>();
    forEachPiece([&](const Piece &piece) {
      Scorer scorer(k, op, piece, schedule);
      Var out = k.fill(k.tileType(schedule.rows, pieces.out.cols), 0);
      Var lost = k.i32(0);
      gatherQuery(piece);
      forEachTile(piece, [&](const LatentTile &tile, Val) {
        tile.gather(buffers.latents);
        if (!k.target.synchronous)
          k.forRange(laneId(k), schedule.cols, k.target.lanes,
                     [&](const Val &col) { lost = lost | tile.isLost(col).i32(); });
        const Val weights =
            scorer.weigh(k.matmulTransposed(buffers.query, buffers.latents), tile, operand,
                         [&](const Val &by) { out = scaleRows(k, out, by); });
        out = k.matmul(weights, buffers.latents, out);
      });
      const OnlineSoftmax::Totals totals = scorer.finish(acrossLanes(k, lost, max) != 0);
      storeOutput(piece, out, totals.factor);
      storeRowResults(piece, totals.lse, scorer);
    });
  }

  void runInRoles() const {
    const int group = schedule.scorers(k.target);
    auto ring = [&](int stages, int producers, int consumers, bool gathers) {
      return Ring(k, k.getType<tile::PipelineType>(stages, producers, consumers, 0, gathers));
    };
    Streams streams{ring(1, loaders, group, true), ring(schedule.stages, loaders, 3 * group, true),
                    ring(schedule.weightStages, group, 2 * group, false)};
    k.make<tile::AwaitPriorOp>();
    k.make<tile::AllowNextOp>();
    // The threads synchronise as they take their roles, so all see it.
    fillLostLatent(k, pieces, 3 * group + loaders);
    auto role = [&](void (MlaKernel::*step)(const Piece &, Streams &) const) {
      return
          [&, step] { forEachPiece([&](const Piece &piece) { (this->*step)(piece, streams); }); };
    };
    const int moves = k.target.movesRegisters && group == registerTeam,
              scoring = schedule.cols < 64 ? 96 : 112;
    k.roles({{2 * group, 160 * moves, role(&MlaKernel::sum)},
             {group, scoring * moves, role(&MlaKernel::score)},
             {loaders, (192 - scoring) * moves, role(&MlaKernel::load)}});
  }

private:
  /// A turn of `weights` brings a tile's weights and the factor for the sums so far. A piece's last
  /// turn brings only the factor that normalises them.
  struct Streams {
    Ring query, latents, weights;
  };

  void forEachPiece(function_ref<void(const Piece &)> body) const {
    pieces.forEach(k, [&](const Piece &whole) {
      if (schedule.rows == lw::planHeads)
        return body(whole);
      k.forRange(whole.rowBegin, whole.rowEnd, schedule.rows, [&](const Val &first) {
        Piece piece = whole;
        piece.rowBegin = first, piece.rowEnd = min(first + schedule.rows, whole.rowEnd);
        piece.skipped = first - whole.rowBegin;
        body(piece);
      });
    });
  }

  /// `body` takes the tile and the count of those before it. Neighbouring queries mostly share
  /// their latents, so every other one goes backwards and starts with those that the cache still
  /// holds.
  void forEachTile(const Piece &piece, function_ref<void(const LatentTile &, Val)> body) const {
    const Val tiles = tilesOf(piece, schedule.cols);
    k.forRange(k.i32(0), tiles, 1, [&](Val done) {
      const Val index = select((piece.turn & 1) == 1, tiles - 1 - done, done);
      body(LatentTile(k, pieces, piece, schedule.cols, index), done);
    });
  }

  void gatherQuery(const Piece &piece) const {
    gatherRows(k, buffers.query, pieces.q,
               [&](Val index) { return piece.rowIn(k, pieces.q, index); });
  }

  void storeOutput(const Piece &piece, const Val &out, const Val &factor) const {
    storeRows(k, piece, pieces.out, scaleRows(k, out, factor), k.flag(true),
              [&](Val index) { return pieces.part(k, piece, index).values; });
  }

  void storeRowResults(const Piece &piece, const Val &lse, const Scorer &scorer) const {
    storeRows(k, piece, pieces.lse, lse, k.intArgument("lse.given") != 0,
              [&](Val index) { return pieces.part(k, piece, index).lse; });
    for (auto [which, tensor, values] : llvm::enumerate(pieces.statistics, scorer.statistics()))
      storeRows(k, piece, tensor, values, k.flag(true),
                [&](Val index) { return pieces.statistic(k, piece, index, which); });
  }

  static void handOver(Ring &ring) {
    ring.commit();
    ring.advance();
  }

  static void giveBack(Ring &ring) {
    ring.release();
    ring.advance();
  }

  void load(const Piece &piece, Streams &to) const {
    k.when(tilesOf(piece, schedule.cols) > 0, [&] {
      to.query.acquire();
      gatherQuery(piece);
      handOver(to.query);
    });
    forEachTile(piece, [&](const LatentTile &tile, Val) {
      to.latents.acquire();
      tile.gather(to.latents.stageOf(buffers.latents));
      handOver(to.latents);
    });
  }

  void score(const Piece &piece, Streams &streams) const {
    Ring &weights = streams.weights;
    Scorer scorer(k, op, piece, schedule);
    const Val tiles = tilesOf(piece, schedule.cols);
    const Val holdsBack = k.flag(schedule.overlap != 0);
    k.when(tiles > 0, [&] { streams.query.take(/*forMatmul=*/true); });
    forEachTile(piece, [&](const LatentTile &tile, Val index) {
      streams.latents.take(/*forMatmul=*/true);
      const Val products =
          k.wait(k.matmulTransposed(buffers.query, streams.latents.stageOf(buffers.latents)));
      k.when(holdsBack & (index > 0), [&] { handOver(weights); });
      giveBack(streams.latents);
      k.when(index == tiles - 1, [&] { giveBack(streams.query); });

      Var shrink = k.fill(k.perRow(products.type()), 1);
      const Val weighed = scorer.weigh(products, tile, operand,
                                       [&](const Val &by) { shrink = scaleRows(k, shrink, by); });
      weights.acquire();
      k.put(shrink, weights.stageOf(buffers.factors));
      k.put(weighed, weights.stageOf(buffers.weights));
      k.when(!holdsBack, [&] { handOver(weights); });
    });
    k.when(holdsBack & (tiles > 0), [&] { handOver(weights); });

    const OnlineSoftmax::Totals totals = scorer.finish(k.flag(false));
    weights.acquire();
    k.put(totals.factor, weights.stageOf(buffers.factors));
    handOver(weights);
    storeRowResults(piece, totals.lse, scorer);
  }

  void sum(const Piece &piece, Streams &from) const {
    Var out = k.fill(k.tileType(schedule.rows, pieces.out.cols, /*groupsAcross=*/2), 0);
    auto takeFactor = [&] {
      from.weights.take(/*forMatmul=*/false);
      return k.loadPerRow(from.weights.stageOf(buffers.factors), out.type());
    };
    forEachTile(piece, [&](const LatentTile &, Val) {
      from.latents.take(/*forMatmul=*/true);
      const Val shrink = takeFactor();
      const Val shrinks = k.any(k.map({shrink}, [](const Vals &x) { return x[0] != 1.0; }));
      k.when(shrinks, [&] { out = scaleRows(k, out, shrink); });
      out = k.wait(k.matmul(from.weights.stageOf(buffers.weights),
                            from.latents.stageOf(buffers.latents), out));
      giveBack(from.latents);
      giveBack(from.weights);
    });
    const Val factor = takeFactor();
    giveBack(from.weights);
    storeOutput(piece, out, factor);
  }

  KernelBuilder &k;
  lw::SparseMlaOp op;
  const MlaSchedule &schedule;
  const Pieces &pieces;
  Type operand;
  MlaBuffers buffers;
};

} // namespace

void lw::SparseMlaOp::buildVariant(ModuleOp variant, DictionaryAttr schedule,
                                   const Target &target) {
  const SparseMlaOp op = *this;
  const auto chosen = scheduleFrom<MlaSchedule>(schedule);
  const Pieces pieces(op);
  addContentCheck(variant, pieces.reach, target);
  pieces.buildPlanner(variant, target);
  KernelBuilder k(variant, "sparse_mla", target,
                  target.roles ? 3 * chosen.scorers(target) + loaders : chosen.scorers(target),
                  pieces.grid());
  const MlaKernel kernel(k, op, chosen, pieces);
  target.roles ? kernel.runInRoles() : kernel.runSerially();
  pieces.buildMerge(variant, target);
  tile::launch::setOnVariant(variant, "1", pieces.workspaceBytes(), chosen.describe());
}

void lw::SparseMlaPlanOp::buildVariant(ModuleOp variant, DictionaryAttr, const Target &target) {
  Cuts{"metadata.address", "(metadata.size[0] - 1)"}.buildKernel(variant, Reach(*this), "1",
                                                                 target);
  tile::launch::setOnVariant(variant, "1", "0", "each thread takes a run of the queries");
}

} // namespace lanewise
