#include "templates/Kit/Masks/TileList.h"

#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Masks/MaskBits.h"
#include "templates/Kit/Masks/TileWalk.h"
#include "templates/Kit/Mods/Forms.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

enum Word { Entries, Resume, Ranked, Tag, HeaderWords };
constexpr int headerBytes = 4 * HeaderWords, entryBytes = 8, counterBytes = 256;

/// The lists stay linear in the lengths. All strips share so many entries, or each has the fewest;
/// and so many bytes of bits, or a few for each query and head.
constexpr int sharedEntries = 1 << 23, fewestEntries = 1024;
constexpr int sharedBits = 32 << 20, bitsPerRow = 32;
constexpr int mostStrips = 1 << 24, mostSlots = 1 << 26;

} // namespace

TileList::TileList(lw::Attends op, const TileSchedule &schedule, const Target &target,
                   Formula offset)
    : op(op), schedule(schedule), target(target), tensors(op, target),
      slotBytes(MaskBits::bytesOf(target, schedule.rows, schedule.cols)),
      offset(std::move(offset)) {
  Region &mask = op.getMask();
  const Sequences &sequences = tensors.sequences;
  const Formula allHeads = schedule.planned() ? tensors.k.heads() : tensors.q.heads();
  heads = formatv("({0} ? {1} : 1)", matters(mask.getArgument(lw::H)), allHeads);
  const Formula keys = tensors.longestKeys();
  if (schedule.planned()) {
    batches = "1"; // The tiles of rows are those of all the sequences.
    rowTiles = formatv("(({0} * {1} + {2} * {3}) / {4})", sequences.queryTokens(), tensors.group(),
                       sequences.count(), schedule.rows - 1, schedule.rows);
    strips =
        formatv("({0} * (partition_size.value > 0 ? {1} * ceildiv({2}, partition_size.value) : "
                "{1} + ceildiv(cores * {3}, {4})))",
                heads, rowTiles, keys, schedule.waves, allHeads);
  } else if (tensors.geometry.packed()) {
    batches = "1";
    rowTiles = tensors.sequences.tileSlots(schedule.rows);
    strips = formatv("({0} * {1})", heads, rowTiles);
  } else {
    batches = formatv("({0} || kv_lens.given ? {1} : 1)", matters(mask.getArgument(lw::B)),
                      sequences.count());
    rowTiles = tensors.sequences.tileSlots(schedule.rows);
    strips = formatv("({0} * {1} * {2})", batches, heads, rowTiles);
  }
  const Formula keyTiles = formatv("ceildiv({0}, {1})", keys, schedule.cols);
  exists = formatv("({0} * {1} * {2} > 0 && {3} > 1 && {4} <= {5})", sequences.count(),
                   sequences.queryTokens(), tensors.q.heads(), keyTiles, strips, mostStrips);
  const Formula longest =
      schedule.planned()
          ? formatv(
                "(partition_size.value > 0 ? ceildiv(min(partition_size.value, {0}), {1}) : {2})",
                keys, schedule.cols, keyTiles)
                .str()
          : keyTiles;
  entries = formatv("min({0}, max({1}, {2} / {3}))", longest, fewestEntries, sharedEntries, strips);
  slots =
      formatv("min({0}, min(max({1}, {2} * {3} * {4}) / {5}, {6}) / {7})", entries, sharedBits,
              sequences.queryTokens(), tensors.q.heads(), bitsPerRow, slotBytes, mostSlots, strips);
  // About as many threads as the cores hold at once.
  parts = formatv("max(1, min(min({0} * cores / {1}, 16), {2}))",
                  std::clamp(512 / schedule.consumers(target), 1, 4), strips, entries);
  bitsOffset = formatv("ceildiv({0} * ({1} + {2} * {3}), 256) * 256", strips, headerBytes, entries,
                       entryBytes);
  size = formatv("({0} + {1} * {2} * {3})", bitsOffset, strips, slots, slotBytes);
  address = formatv("(workspace + {0} + {1})", this->offset, counterBytes);
  if (schedule.planned() || !op->hasAttr(lw::takesPlanAttr))
    return;
  const auto serves = [&](StringRef plan) {
    return formatv("({0}.given && {0}.size[0] >= {1} && !kv_lens.given)", plan, size).str();
  };
  given = serves(lw::maskPlan);
  outside = "(" + given + " || " + serves(lw::maskPlanOut) + ")";
  address = formatv("({0} ? {1}.address + {2}.address : {3})", outside, lw::maskPlan,
                    lw::maskPlanOut, address);
}

Formula TileList::bytes() const {
  return formatv("({0} ? {1} + ({2} ? 0 : {3}) : 0)", exists, counterBytes, outside, size);
}

Formula TileList::counter() const { return formatv("{0} ? workspace + {1} : 0", exists, offset); }

/// A hash of what the lists depend on, by which those of another launch are passed over.
Formula TileList::tag() const {
  std::vector<Formula> inputs = {
      tensors.q.tokens(), tensors.k.tokens(), batches, heads, entries, slots};
  op.getMask().walk([&](Operation *each) {
    if (auto value = dyn_cast<lw::LaunchValueOp>(each))
      inputs.push_back(value.getFormula().str());
    else if (auto scalar = dyn_cast<lw::ScalarLoadOp>(each))
      inputs.push_back(scalar.getScalar().str() + (scalar.getType().isF64() ? ".wide" : ".value"));
  });
  Formula sum = std::to_string(schedule.rows * 1024 + schedule.cols);
  uint64_t factor = 1;
  for (const Formula &input : inputs)
    sum += formatv(" + ({0}) * {1}", input, factor *= 6364136223846793005U);
  return "(" + sum + ") % 2147483647";
}

Val TileList::headerAt(KernelBuilder &k, const Val &strip) const {
  return k.wideArgument(address) + strip.u64() * headerBytes;
}

Val TileList::entryAt(KernelBuilder &k, const Val &strip, const Val &index) const {
  return k.wideArgument(formatv("{0} + {1} * {2}", address, strips, headerBytes)) +
         (strip.u64() * k.wideArgument(entries) + index.u64()) * entryBytes;
}

Val TileList::bitsAt(KernelBuilder &k, const Val &slot) const {
  return k.wideArgument(address + " + " + bitsOffset) + slot.u64() * slotBytes;
}

TileList::Header TileList::header(KernelBuilder &k, const Val &strip) const {
  const Val tiles = k.intArgument(rowTiles);
  Var count = k.i32(0), resume = k.i32(0), ranked = tiles - 1 - strip % tiles;
  k.when(k.intArgument(given) == 0, [&] { k.make<tile::AwaitPriorOp>(); });
  k.when(isBelow(strip, k.intArgument(exists + " ? " + strips + " : 0")), [&] {
    Vals words;
    for (int word = 0; word < HeaderWords; ++word)
      words.push_back(k.fetch(headerAt(k, strip) + 4 * word, k.getI32Type()));
    const Val valid = given == "0" ? k.flag(true) : words[Tag] == k.intArgument(tag());
    count = select(valid, clamp(words[Entries], 0, k.intArgument(entries)), count);
    resume = select(valid, max(words[Resume], 0), resume);
    ranked = select(valid, clamp(words[Ranked], 0, tiles - 1), ranked);
  });
  return {count, resume, ranked};
}

TileList::Entry TileList::entry(KernelBuilder &k, const Val &strip, const Val &index) const {
  const Val at = entryAt(k, strip, index);
  const Val begin = k.fetch(at, k.getI32Type()), code = k.fetch(at + 4, k.getI32Type());
  return {begin, select(code < k.intArgument(strips + " * " + slots), code, int{NoSlot})};
}

/// Every part of a strip numbers all the tiles that the bounds leave, and takes its turn of them.
void TileList::list(KernelBuilder &k, const Work &work, const Val &part) const {
  MaskBits bits(k, op.getMask(), work, k.tileType(schedule.rows, schedule.cols));
  const Val room = k.intArgument(entries), own = k.intArgument(slots + " / " + parts);
  Var count = k.i32(0), resume = work.kvEnd;
  Var slot = work.strip * k.intArgument(slots) + part * own;
  const Val lastSlot = slot + own;
  const auto codeOf = [&](const Val &begin) -> Val {
    bits.evaluate(begin, /*often=*/true);
    const Verdict verdict = bits.verdict();
    const Val full = verdict.all & (begin + schedule.cols <= work.kvEnd);
    Var code = select(full, int{Full}, select(verdict.any, int{NoSlot}, int{Empty}));
    k.when((code == int{NoSlot}) & (slot < lastSlot), [&] {
      bits.write(bitsAt(k, slot));
      code = slot;
      slot = slot + 1;
    });
    return code;
  };
  TileWalk::forEachRun(k, op, work, schedule, [&](const KvTile &tile, const Val &live) {
    const Val index = numberLanes(k, live.i32(), count);
    resume = min(resume, select(live & (index >= room), tile.begin, resume));
    const Val mine = live & (index < room) & (index % k.intArgument(parts) == part);
    Var code = k.i32(Full), lane = k.i32(-1);
    k.loopAndAHalf(
        [&] {
          lane = nextLane(k, mine & !tile.full, lane);
          return Vals{lane != noLane};
        },
        [&](const Vals &) {
          const Val found = codeOf(k.shuffle(tile.begin, lane));
          code = select(laneId(k) == lane, found, code);
        });
    k.when(mine & (k.threadId() < target.lanes), [&] {
      k.write(entryAt(k, work.strip, index), tile.begin);
      k.write(entryAt(k, work.strip, index) + 4, code);
    });
  });
  resume = acrossLanes(k, resume, min);
  k.when((k.threadId() == 0) & (part == 0), [&] {
    const Val tiles = k.intArgument(rowTiles);
    const Vals words = {min(count, room), resume, tiles - 1 - work.strip % tiles,
                        k.intArgument(given == "0" ? "0" : tag())};
    for (auto [index, word] : llvm::enumerate(words))
      k.write(headerAt(k, work.strip) + 4 * index, word);
  });
}

/// Puts each head's strips in order of cost, dearest first. Only a cost's power of two counts, so
/// that neighbours, which read the same keys, stay together. A warp ranks one strip.
void TileList::buildRanking(ModuleOp variant) const {
  constexpr int warps = 4;
  KernelBuilder k(variant, "rank_" + schedule.name, target, warps * target.lanes,
                  formatv("{0} ? ceildiv({1}, {2}) : {3}", isMade(), strips, warps, exists));
  k.make<tile::AllowNextOp>();
  k.make<tile::AwaitPriorOp>();
  k.when((k.blockId() == 0) & (k.threadId() == 0),
         [&] { k.write(k.wideArgument(counter()), k.i32(0)); });
  const Val strip = k.blockId() * warps + k.threadId() / target.lanes;
  k.when(strip < k.intArgument(isMade() + " ? " + strips + " : 0"), [&] {
    const auto costOf = [&](const Val &index) {
      return k.fetch(headerAt(k, index), k.getI32Type()).f32().as(k.getI32Type()) >> 23;
    };
    const Val tiles = k.intArgument(rowTiles), first = strip - strip % tiles, cost = costOf(strip);
    Var before = k.i32(0);
    k.forRange(first + laneId(k), first + tiles, target.lanes, [&](const Val &other) {
      before = before + (costOf(other) + (other > strip).i32() > cost).i32();
    });
    const Val rank = acrossLanes(k, before, operator+);
    k.when(laneId(k) == 0,
           [&] { k.write(headerAt(k, first + rank) + 4 * int{Ranked}, strip - first); });
  });
}

void TileList::buildKernels(ModuleOp variant, const WorkOrder &order) const {
  KernelBuilder k(variant, "list_" + schedule.name, target, schedule.consumers(target),
                  formatv("{0} ? {1} * {2} : 0", isMade(), strips, parts));
  k.make<tile::AllowNextOp>();
  k.make<tile::AwaitPriorOp>(); // The next kernel waits for this one alone.
  const Val each = k.intArgument(parts);
  order.atStrip(k, k.blockId() / each,
                [&](const Work &work) { list(k, work, k.blockId() % each); });
  if (!schedule.planned() && target.roles)
    buildRanking(variant);
}

} // namespace lanewise
