#include "templates/Kit/Masks/Summaries.h"

#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Planning/Planner.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

constexpr int endBytes = 8;

int warpsOf(const Target &target) { return target.lanes > 1 ? 512 / target.lanes : 1; }

/// Joins the ends of a block's warps, each of whose lanes agree.
Ends ofAllWarps(KernelBuilder &k, const Ends &own) {
  const int warps = warpsOf(k.target);
  if (warps == 1)
    return own;
  const Vals least = k.poll(own.least), greatest = k.poll(own.greatest);
  Extremes all(k, own.least.type());
  for (int warp = 0; warp < warps; ++warp)
    all.include({least[warp], greatest[warp]});
  return all.ends();
}

} // namespace

Summaries::Summaries(lw::Attends op, const TileSchedule &schedule, const Target &target,
                     Formula offset, Formula wanted)
    : op(op), schedule(schedule), target(target), tensors(op, target), offset(std::move(offset)),
      wanted(std::move(wanted)) {
  for (const lw::Probe &probe : lw::probesOf(op))
    if (probe.kind == lw::Probe::Kind::Keys) {
      probes.push_back(probe);
      byBatch |= probe.byBatch;
      byHead |= probe.byHead;
    }
}

int Summaries::entryBytes() const { return 2 * endBytes * static_cast<int>(probes.size()); }

/// A planned tile covers all the query heads of one kv head.
Formula Summaries::headSlices() const {
  if (!byHead)
    return "1";
  return schedule.planned() ? tensors.k.heads() : tensors.q.heads();
}

Formula Summaries::groups() const {
  const Formula longest = formatv("ceildiv({0}, {1})", tensors.sequences.capacity(), groupKeys());
  const Formula count = tensors.sequences.count();
  const bool endToEnd = tensors.geometry.packed() && !tensors.geometry.paged();
  const Formula all = !byBatch ? longest : longest + (endToEnd ? " + " : " * ") + count;
  return formatv("({0} && {1} > 0 && {2} > 0 ? {3} : 0)", wanted, count,
                 tensors.sequences.queryTokens(), all);
}

Formula Summaries::bytes() const { return formatv("({0} > 0 ? {0} + 4 : 0)", recordBytes()); }

Formula Summaries::counter() const {
  return formatv("{0} > 0 ? workspace + {1} + {0} : 0", recordBytes(), offset);
}

Formula Summaries::recordBytes() const {
  return formatv("{0} * {1} * {2}", groups(), headSlices(),
                 (groupTiles(target) + 1) * entryBytes());
}

/// Sequences that lie end to end each waste at most one group.
Val Summaries::firstGroup(KernelBuilder &k, const Sequence &sequence) const {
  if (!byBatch)
    return k.i32(0);
  if (tensors.geometry.packed() && !tensors.geometry.paged())
    return sequence.kvStart / groupKeys() + sequence.batch;
  return sequence.batch *
         k.intArgument(formatv("ceildiv({0}, {1})", tensors.sequences.capacity(), groupKeys()));
}

Val Summaries::sequenceOf(KernelBuilder &k, const Val &group) const {
  if (!byBatch)
    return k.i32(0);
  return lastReached(k, k.intArgument(tensors.sequences.count()), [&](const Val &batch) {
    return firstGroup(k, tensors.sequences.at(k, batch)) <= group;
  });
}

Val Summaries::entry(KernelBuilder &k, const Val &record, const Val &place) const {
  return k.wideArgument("workspace + " + offset) +
         (record.u64() * (groupTiles(target) + 1) + place.u64()) * entryBytes();
}

void Summaries::read(KernelBuilder &k, Bounds &bounds, const Work &work, const Ends &keys,
                     const Val &whole) const {
  std::vector<Extremes> found = noExtremes(k);
  const auto include = [&](const Val &key) {
    Val record = firstGroup(k, work) + key / groupKeys();
    if (byHead)
      record =
          record * k.intArgument(headSlices()) + (schedule.planned() ? work.kvHead : work.head);
    const int tiles = groupTiles(target);
    Val address = entry(k, record, select(whole, tiles, key / schedule.cols % tiles));
    for (auto [extremes, probe] : llvm::zip_equal(found, probes)) {
      const Type type = Bounds::typeOf(op, probe);
      extremes.include({k.fetch(address, type), k.fetch(address + endBytes, type)});
      address = address + 2 * endBytes;
    }
  };
  if (schedule.isPrefill())
    include(keys.least);
  else // A tile may start at any key, and lie across two.
    k.when(
        k.intArgument(wanted) != 0, [&] { include(keys.least), include(keys.greatest); },
        [&] {
          for (auto [extremes, probe] : llvm::zip_equal(found, probes))
            extremes.include(bounds.widest(probe));
        });
  for (auto [extremes, probe] : llvm::zip_equal(found, probes))
    bounds.bind(probe, extremes.ends());
}

void Summaries::write(KernelBuilder &k, const Val &address, ArrayRef<Ends> ends) const {
  for (auto [index, pair] : llvm::enumerate(ends)) {
    k.write(address + 2 * index * endBytes, pair.least);
    k.write(address + (2 * index + 1) * endBytes, pair.greatest);
  }
}

std::vector<Extremes> Summaries::noExtremes(KernelBuilder &k) const {
  std::vector<Extremes> all;
  all.reserve(probes.size());
  for (const lw::Probe &probe : probes)
    all.emplace_back(k, Bounds::typeOf(op, probe));
  return all;
}

SmallVector<Ends> Summaries::overTile(KernelBuilder &k, const Sequence &sequence, const Val &slice,
                                      const Val &begin, const Val &end) const {
  const Val last = min(begin + schedule.cols, end) - 1;
  Ends heads{slice, slice};
  if (byHead && schedule.planned()) {
    const Val group = k.intArgument(tensors.group());
    heads = {slice * group, slice * group + group - 1};
  }
  std::vector<Extremes> found = noExtremes(k);
  forEachIn(k, heads, [&](const Vals &head) {
    dealToLanes(k, schedule.cols, [&](const Val &col) {
      Bounds bounds(k, op, sequence);
      bounds.bind(lw::H, head[0]);
      bounds.bind(lw::Kv, min(begin + col, last));
      for (auto [extremes, probe] : llvm::zip_equal(found, probes))
        extremes.include(bounds.value(probe));
    });
  });
  return llvm::map_to_vector(found, [&](const Extremes &own) { return own.ofAllLanes(k); });
}

/// Fills this block's record, for the keys from `begin` up to `end`. A warp takes a tile at a time.
void Summaries::summarise(KernelBuilder &k, const Sequence &sequence, const Val &begin,
                          const Val &end) const {
  const Val slice = k.blockId() % k.intArgument(headSlices());
  std::vector<Extremes> group = noExtremes(k);
  k.forRange(k.threadId() / target.lanes, ceilDiv(end - begin, schedule.cols), warpsOf(target),
             [&](const Val &place) {
               const auto ends = overTile(k, sequence, slice, begin + place * schedule.cols, end);
               k.when(laneId(k) == 0, [&] { write(k, entry(k, k.blockId(), place), ends); });
               for (auto [extremes, pair] : llvm::zip_equal(group, ends))
                 extremes.include(pair);
             });
  const auto ends =
      llvm::map_to_vector(group, [&](const Extremes &own) { return ofAllWarps(k, own.ends()); });
  k.when(k.threadId() == 0,
         [&] { write(k, entry(k, k.blockId(), k.i32(groupTiles(target))), ends); });
}

void Summaries::buildKernel(ModuleOp variant) const {
  KernelBuilder k(variant, "summarise_" + schedule.name, target, warpsOf(target) * target.lanes,
                  groups() + " * " + headSlices());
  k.make<tile::AllowNextOp>();
  k.make<tile::AwaitPriorOp>(); // The next kernel waits for this one alone.
  k.when((k.blockId() == 0) & (k.threadId() == 0),
         [&] { k.write(k.wideArgument(counter()), k.i32(0)); });
  const Val group = k.blockId() / k.intArgument(headSlices());
  const Sequence sequence = tensors.sequences.at(k, sequenceOf(k, group));
  const Val length = byBatch ? sequence.kvLen : k.intArgument(tensors.sequences.capacity());
  const Val within = group - firstGroup(k, sequence);
  k.when((within >= 0) & (within < ceilDiv(length, groupKeys())), [&] {
    const Val begin = within * groupKeys();
    summarise(k, sequence, begin, min(begin + groupKeys(), length));
  });
}

} // namespace lanewise
