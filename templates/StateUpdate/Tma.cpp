#include "templates/StateUpdate/Tma.h"

#include "dialects/Tile/Launch.h"
#include "templates/StateUpdate/Cache.h"
#include "templates/StateUpdate/Recurrence.h"
#include "templates/StateUpdate/TmaFeed.h"

#include "llvm/Support/FormatVariadic.h"

#include <deque>

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

using tile::Swizzle;

constexpr int maxTmaRows = 256;
constexpr int maxThreads = 1024;
/// The shared memory that is kept for barriers, and the stages that it has room for.
constexpr int controlBytes = 1024, maxStages = 64;

/// The floats of state that a thread is meant to hold. A full A takes as many registers again.
int floatsInThread(const StateSchedule &schedule) { return schedule.promises.perHead ? 32 : 16; }

int floatsInRow(lw::StateUpdateOp op, const StateSchedule &schedule) {
  const int run = stateRun(op);
  return llvm::divideCeilSigned(static_cast<int>(op.getDstate()), schedule.lanes * run) * run;
}

/// The blocks that a core should hold at once: as many as leave a thread the registers it needs.
int residentBlocks(lw::StateUpdateOp op, const StateSchedule &schedule, const Target &target) {
  constexpr int perHeadThreads = 640, perChannelThreads = 480, mostInRow = 16;
  const int inRow = floatsInRow(op, schedule);
  if (!schedule.promises.aligned || inRow > mostInRow ||
      inRow * schedule.rows > floatsInThread(schedule))
    return 1;
  const int threads = schedule.promises.perHead ? perHeadThreads : perChannelThreads;
  const int bytes = controlBytes + schedule.stages * StageShape::of(op, schedule).bytes;
  return std::max(std::min(threads / (schedule.threads + target.lanes), target.sharedBytes / bytes),
                  1);
}

/// Where a tile lies, and this thread's part of it.
struct Tile {
  Head head;
  Val firstRow;
  Request request;
  Share share;
};

/// A token's inputs, carried from one turn of a loop to the next.
class CarriedInputs {
public:
  explicit CarriedInputs(TokenInputs first) : latest(std::move(first)) {
    for (const Val *part : latest.parts())
      carried.emplace_back(*part);
  }

  /// Gives the inputs that it holds, and holds `next` instead.
  TokenInputs exchange(TokenInputs next) {
    for (auto [held, given, kept] : llvm::zip_equal(carried, latest.parts(), next.parts())) {
      *given = held;
      held = *kept;
    }
    return latest;
  }

private:
  TokenInputs latest;
  std::deque<Var> carried;
};

class TmaUpdate {
public:
  TmaUpdate(ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
            const Target &target)
      : op(op), schedule(schedule),
        tilesInHead(llvm::divideCeilSigned(static_cast<int>(op.getDim()), schedule.rowsAtOnce())),
        tiles(formatv("({0}) * {1}", headCount(), tilesInHead)),
        residents(residentBlocks(op, schedule, target)),
        k(variant, "state_update", target, schedule.threads + target.lanes,
          formatv("max(ceildiv({0}, {1}), min({0}, cores * {2}))", tiles, schedule.passes,
                  residents)),
        feed(k, op, schedule) {}

  void build() {
    k.setResidents(residents);
    k.roles({{schedule.threads, 0, [&] { consume(); }}, {k.target.lanes, 0, [&] { produce(); }}});
  }

private:
  /// Blocks stride over the tiles. Counting passes, not tiles, keeps the sum from overflowing.
  Val lastPass() { return (k.intArgument(tiles) - 1 - k.blockId()) / k.blockCount(); }

  Tile tileAt(const Val &pass) {
    const Val number = pass * k.blockCount() + k.blockId();
    const Head head = Head::at(k, number / tilesInHead);
    const Val firstRow = number % tilesInHead * schedule.rowsAtOnce();
    return {head, firstRow, Request(k, op, schedule.promises, head.request),
            Share::at(k, op, schedule, firstRow)};
  }

  /// Skips the tiles of a request that has no token.
  void forEachTile(const Val &last, function_ref<void(const Val &pass, const Tile &)> visit) {
    k.forRange(k.i32(0), last + 1, 1, [&](Val pass) {
      const Tile tile = tileAt(pass);
      k.when(tile.request.length() > 0, [&] { visit(pass, tile); });
    });
  }

  void produce() {
    forEachTile(lastPass(), [&](const Val &, const Tile &tile) {
      const Slot source = tile.request.source();
      k.when(source.valid, [&] { feed.send(source.index, tile.head.index, tile.firstRow); });
    });
  }

  /// Where every request has its token, a tile's inputs load during the tile before it.
  void consume() {
    const Val last = lastPass();
    if (!schedule.promises.regular)
      return forEachTile(last, [&](const Val &, const Tile &tile) {
        update(tile, inputsOf(tile));
        // Only a request that is not sound has more tokens.
        k.forRange(k.i32(1), tile.request.length(), 1,
                   [&](Val t) { recurrenceOf(tile).writeOutput(t, k.f32(0)); });
      });
    CarriedInputs inputs(inputsOf(tileAt(k.i32(0))));
    forEachTile(last, [&](const Val &pass, const Tile &tile) {
      update(tile, inputs.exchange(inputsOf(tileAt(min(pass + 1, last)))));
    });
  }

  Recurrence recurrenceOf(const Tile &tile) const {
    return {op, schedule.promises, tile.request, tile.head, tile.share};
  }

  TokenInputs inputsOf(const Tile &tile) { return recurrenceOf(tile).read(k.i32(0)); }

  void update(const Tile &tile, const TokenInputs &token) {
    const Recurrence recurrence = recurrenceOf(tile);
    const StateCache cache(op, schedule.promises, tile.request, tile.head, tile.share);
    const Val scale = cache.fetchScale();
    const ShareRows vectors = feed.receive(tile.request.source().valid, tile.share, tile.firstRow);
    ShareRows state = decode(tile.share, {vectors, scale});
    recurrence.step(token, state, [&](const Val &t) { cache.write(t, state); });
  }

  lw::StateUpdateOp op;
  const StateSchedule &schedule;
  int tilesInHead;
  Formula tiles;
  int residents;
  KernelBuilder k;
  TmaFeed feed;
};

/// As many as a thread's registers hold and the head has.
int rowsFor(lw::StateUpdateOp op, const StateSchedule &schedule) {
  const uint64_t lanes = schedule.lanes;
  const uint64_t held = floatsInThread(schedule) / floatsInRow(op, schedule);
  const uint64_t needed = llvm::divideCeil(op.getDim() * lanes, std::max(schedule.threads, 1));
  const uint64_t rows = std::min({held, lanes, llvm::PowerOf2Ceil(needed)});
  return std::max(static_cast<int>(llvm::bit_floor(rows)), 1);
}

} // namespace

void shapeTmaUpdate(lw::StateUpdateOp op, StateSchedule &schedule,
                    function_ref<int(StringRef, int)> pick) {
  constexpr int threads = 128, ringBytes = 32 * 1024, passes = 8;
  const int runs = static_cast<int>(op.getDstate()) / stateRun(op);
  // A horizontal stage is one panel wide.
  const int panels = schedule.algorithm == lw::Algorithm::Vertical ? 2 : 1;
  schedule.threads = pick("threads", threads);
  schedule.lanes = pick("lanes", std::min(static_cast<int>(llvm::PowerOf2Ceil(runs)),
                                          panels * Swizzle::panelBytes / Swizzle::chunkBytes));
  if (schedule.lanes == 0)
    return;
  schedule.rows = pick("rows", rowsFor(op, schedule));
  schedule.passes = pick("passes", passes);
  const int stageBytes = std::max(StageShape::of(op, schedule).bytes, 1);
  schedule.stages = pick("stages", std::clamp(ringBytes / stageBytes, 2, maxStages));
}

std::string faultOfTmaUpdate(lw::StateUpdateOp op, const StateSchedule &schedule,
                             const Target &target) {
  const StageShape shape = StageShape::of(op, schedule);
  if (schedule.threads % target.groupThreads != 0 || schedule.threads + target.lanes > maxThreads)
    return formatv("threads must be a multiple of {0} below {1}", target.groupThreads, maxThreads);
  if (shape.rows % Swizzle::period != 0 || shape.rows > maxTmaRows)
    return formatv("a tile has {0} rows, which must be a multiple of {1} up to {2}", shape.rows,
                   Swizzle::period, maxTmaRows);
  const int most = std::min((target.sharedBytes - controlBytes) / shape.bytes, maxStages);
  if (schedule.stages < 1 || schedule.stages > most)
    return formatv("stages must be from 1 to {0}, as each has {1} bytes", most, shape.bytes);
  return {};
}

void buildTmaUpdate(ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
                    const Target &target) {
  TmaUpdate(variant, op, schedule, target).build();
}

} // namespace lanewise
