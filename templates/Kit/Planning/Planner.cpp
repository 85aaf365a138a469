#include "templates/Kit/Planning/Planner.h"

#include "templates/Kit/Ir/Lanes.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {
namespace {

constexpr int maxParts = 1 << 24; ///< So that a sum over the lanes fits 32 bits.
/// A merge costs about as much as this many keys, so shorter batches are not cut.
constexpr int shortKeys = 512;
/// A core's share is cut into several pieces only where each keeps about this many keys.
constexpr int pieceKeys = 3072;
/// Starting a piece costs about as much as this many keys.
constexpr int startKeys = 128;

constexpr std::array recordFields = std::to_array<Val SequencePlan::*>(
    {&SequencePlan::firstPiece, &SequencePlan::firstTask, &SequencePlan::firstPart,
     &SequencePlan::kvBegin, &SequencePlan::span, &SequencePlan::splits, &SequencePlan::qStart,
     &SequencePlan::qLen, &SequencePlan::kvStart, &SequencePlan::kvLen});
constexpr int recordBytes = 4 * recordFields.size();
static_assert(recordBytes <= Planner::recordRoom);

constexpr size_t firstSize = 1, firstPremise = 3;

} // namespace

Val lastReached(KernelBuilder &k, const Val &count, llvm::function_ref<Val(const Val &)> reached) {
  Var last = k.i32(0);
  Var end = count;
  k.loop([&] { return end - last > 1; },
         [&] {
           const Val middle = (last + end) / 2;
           const Val holds = reached(middle);
           last = select(holds, middle, last);
           end = select(holds, end, middle);
         });
  return last;
}

Planner::Planner(const Operands &tensors, const TileSchedule &schedule)
    : tensors(tensors), schedule(schedule) {
  const Formula rows = formatv("{0} * {1}", tensors.sequences.queryTokens(), tensors.q.heads());
  const Formula keys = tensors.longestKeys();
  const Formula fixed = formatv("{0} > partition_size.value ? {1} * ceildiv({0}, "
                                "partition_size.value) : 0",
                                keys, rows);
  const Formula chosen =
      formatv("{0} > {1} ? min({2} * ceildiv({0}, {3}), cores * {4} * min({5}, {6} * {7})) : 0",
              keys, shortKeys, rows, schedule.cols, schedule.waves, schedule.rows, tensors.group(),
              tensors.longestQueries());
  capacity = formatv("(partition_size.value > 0 ? ({0}) : ({1}))", fixed, chosen);
  lseOffset = formatv("({0} + {1} * {2})", headerBytes, tensors.sequences.count(), recordBytes);
  valuesOffset = formatv("ceildiv({0} + 4 * {1}, 256) * 256", lseOffset, capacity);
  if (tensors.takesWorkPlan)
    home = formatv("{0}.given ? {0}.address : workspace", workPlan);
}

Val Planner::recordAddress(KernelBuilder &k, const Val &batch) const {
  return k.wideArgument(home) + headerBytes + batch.u64() * recordBytes;
}

Val Planner::headerWord(KernelBuilder &k, size_t index) const {
  return k.wideArgument(home) + 4 * index;
}

Condition Planner::fits() const { return Count(capacity) <= maxParts; }

Formula Planner::workspaceBytes() const {
  return formatv("{0} && ({1} || {2}) ? {3} + {4} * {5} : 0", hasWork(), hasList(), maySplit(),
                 valuesOffset, capacity, 4 * tensors.v.cols);
}

Formula Planner::hasWork() const {
  return formatv("({0} > 0 && {1} * {2} > 0)", tensors.sequences.count(),
                 tensors.sequences.queryTokens(), tensors.q.heads());
}

RowResult Planner::part(KernelBuilder &k, const Val &index) const {
  return {k.wideArgument("workspace + " + valuesOffset) + index.u64() * (4 * tensors.v.cols),
          k.wideArgument("workspace + " + lseOffset) + index.u64() * 4};
}

Val Planner::rowsOf(KernelBuilder &k, const Sequence &sequence) const {
  return sequence.qLen * k.intArgument(tensors.group());
}

Val Planner::tilesOf(KernelBuilder &k, const Sequence &sequence) const {
  return ceilDiv(rowsOf(k, sequence), schedule.rows) * k.intArgument(tensors.k.heads());
}

Val Planner::keysBegin(KernelBuilder &k, const Sequence &sequence) const {
  const Val grain = k.intArgument(
      formatv("partition_size.value > 0 ? partition_size.value : {0}", schedule.cols));
  const Val first = tensors.firstKey(k, sequence);
  return first - first % grain;
}

Val Planner::costOf(KernelBuilder &k, const Sequence &sequence) const {
  return tilesOf(k, sequence).f32() * (sequence.kvLen - keysBegin(k, sequence) + startKeys).f32();
}

SequencePlan Planner::cut(KernelBuilder &k, const Sequence &sequence, const Val &totalCost) const {
  SequencePlan plan{sequence};
  plan.firstPiece = plan.firstTask = plan.firstPart = k.i32(0);
  plan.kvBegin = keysBegin(k, sequence);
  const Val keys = sequence.kvLen - plan.kvBegin;

  // Rounding down keeps a uniform batch within a whole number of waves.
  const Val cores = k.intArgument("cores").f32();
  const Val waves = clamp(totalCost / (cores * pieceKeys), 1.0, schedule.waves).i32().f32();
  const Val pieces = cores * waves;
  const Val fair = (keys + startKeys).f32() * pieces / max(totalCost, 1.0) + 1e-3;
  // A range's partial results should weigh less than the keys that it reads.
  const Val shortest = max(min(rowsOf(k, sequence), schedule.rows) * 4, 2 * startKeys);
  const Val ranges = clamp(min(fair, pieces).i32(), 1, max(keys / shortest, 1));
  const Val span = max(ceilDiv(ceilDiv(keys, ranges), schedule.cols), 1) * schedule.cols;

  const Val partition = k.intArgument("partition_size.value");
  plan.span = select(partition > 0, partition, span);
  plan.splits = max(ceilDiv(keys, plan.span), 1);
  return plan;
}

Val Planner::partsOf(KernelBuilder &k, const SequencePlan &plan) const {
  const Val rows = plan.qLen * k.intArgument(tensors.q.heads());
  return select(plan.splits > 1, min(rows.u64() * plan.splits.u64(), maxParts + 1).i32(), 0);
}

void Planner::confine(KernelBuilder &k, SequencePlan &plan) const {
  const Val overflows =
      (plan.splits > 1) & (plan.firstPart + partsOf(k, plan) > k.intArgument(capacity));
  plan.splits = select(overflows, 1, plan.splits);
  plan.span = select(overflows, lw::maxExtent, plan.span);
}

Val Planner::lengthOf(KernelBuilder &k, const SequencePlan &plan, List list) const {
  if (list == List::Pieces)
    return tilesOf(k, plan) * plan.splits;
  const Val rows = plan.qLen * k.intArgument(tensors.q.heads());
  return select(plan.splits > 1, rows * mergeTasks(k, tensors.v.cols, plan.splits), 0);
}

Vals Planner::premises(KernelBuilder &k) const {
  Vals words = {k.i32(schedule.rows << 16 | schedule.cols),
                k.i32(schedule.waves << 16 | tensors.v.cols)};
  for (const Formula &size : {tensors.sequences.count(), tensors.k.heads(), tensors.group(),
                              capacity, Formula("cores"), Formula("partition_size.value")})
    words.push_back(k.intArgument(size));
  return words;
}

Val Planner::isUpToDate(KernelBuilder &k) const {
  const int lanes = k.target.lanes, atOnce = lanes > 1 ? 4 : 1; // They share one trip to memory.
  const Val count = k.intArgument(tensors.sequences.count());
  Var same = k.flag(true);
  const auto expect = [&](const Val &address, const Val &value) {
    same = same & (k.fetch(address, k.getI32Type()) == value);
  };
  for (auto [index, word] : llvm::enumerate(premises(k)))
    expect(headerWord(k, firstPremise + index), word);
  k.forRange(laneId(k), count, lanes * atOnce, [&](const Val &first) {
    for (int i = 0; i < atOnce; ++i) {
      SequencePlan now{tensors.sequences.at(k, min(first + i * lanes, count - 1))};
      now.kvBegin = keysBegin(k, now);
      for (auto [index, field] : llvm::enumerate(recordFields))
        if ((now.*field).exists())
          expect(recordAddress(k, now.batch) + 4 * index, now.*field);
    }
  });
  return wholeTeam(k, same, lanes);
}

void Planner::buildKernel(mlir::ModuleOp variant, const Target &target) const {
  KernelBuilder k(variant, "plan_" + schedule.name, target, target.lanes,
                  hasWork() + " && " + hasList());
  k.make<tile::AllowNextOp>();
  k.when(k.threadId() == 0, [&] { k.write(queue(k), k.i32(0)); });
  Var kept = k.flag(false);
  if (tensors.takesWorkPlan)
    k.when(k.intArgument(formatv("{0}.given", workPlan)) != 0, [&] { kept = isUpToDate(k); });
  k.when(!kept, [&] { writePlan(k); });
}

void Planner::writePlan(KernelBuilder &k) const {
  const Val count = k.intArgument(tensors.sequences.count());
  // Lanes past the last sequence see it with no queries, so that they add nothing.
  auto forEachSequence = [&](llvm::function_ref<void(const Sequence &, Val)> body) {
    k.forRange(k.i32(0), count, k.target.lanes, [&](const Val &first) {
      const Val batch = first + k.threadId();
      Sequence sequence = tensors.sequences.at(k, min(batch, count - 1));
      sequence.qLen = select(batch < count, sequence.qLen, 0);
      body(sequence, batch < count);
    });
  };

  Var cost = k.f32(0);
  forEachSequence([&](const Sequence &sequence, Val) { cost = cost + costOf(k, sequence); });
  cost = acrossLanes(k, cost, operator+);

  Var pieces = k.i32(0);
  Var tasks = k.i32(0);
  Var parts = k.i32(0);
  forEachSequence([&](const Sequence &sequence, const Val &real) {
    SequencePlan plan = cut(k, sequence, cost);
    plan.firstPart = numberLanes(k, partsOf(k, plan), parts);
    parts = min(parts, maxParts + 1);
    confine(k, plan);
    plan.firstPiece = numberLanes(k, lengthOf(k, plan, List::Pieces), pieces);
    plan.firstTask = numberLanes(k, lengthOf(k, plan, List::Tasks), tasks);
    k.when(real, [&] {
      for (auto [index, field] : llvm::enumerate(recordFields))
        k.write(recordAddress(k, plan.batch) + 4 * index, plan.*field);
    });
  });
  // Overlapping sequences, which are bad input, can make a total wrap.
  constexpr int maxEntries = (1 << 30) + maxParts;
  k.when(k.threadId() == 0, [&] {
    Vals header = {clamp(pieces, 0, maxEntries), clamp(tasks, 0, maxEntries)};
    if (tensors.takesWorkPlan)
      header.append(premises(k));
    for (auto [index, word] : llvm::enumerate(header))
      k.write(headerWord(k, firstSize + index), word);
  });
}

Planner::Reader::Reader(KernelBuilder &k, const Planner &planner, List list)
    : k(k), planner(planner), list(list), lone(recordFields.size(), k.i32(0)), total(k.i32(0)) {
  const Val listed = k.intArgument(planner.hasList()) != 0;
  k.when(!listed, [&] {
    const Sequence sequence = planner.tensors.sequences.at(k, k.i32(0));
    SequencePlan plan = planner.cut(k, sequence, planner.costOf(k, sequence));
    planner.confine(k, plan);
    for (auto [value, field] : llvm::zip_equal(lone, recordFields))
      value = plan.*field;
    total = planner.lengthOf(k, plan, list);
  });
  k.make<tile::AwaitPriorOp>();
  k.when(listed, [&] {
    total = k.fetch(planner.headerWord(k, firstSize + static_cast<size_t>(list)), k.getI32Type());
  });
}

void Planner::Reader::find(const Val &index,
                           llvm::function_ref<void(const SequencePlan &, Val)> body) const {
  const int key = static_cast<int>(list); // The lists' running totals lead a record.
  Var batch = k.i32(0);
  std::vector<Var> record = lone;
  k.when(k.intArgument(planner.hasList()) != 0, [&] {
    batch = lastReached(k, k.intArgument(planner.tensors.sequences.count()), [&](const Val &at) {
      return k.fetch(planner.recordAddress(k, at) + 4 * key, k.getI32Type()) <= index;
    });
    for (auto [word, value] : llvm::enumerate(record))
      value = k.fetch(planner.recordAddress(k, batch) + 4 * word, k.getI32Type());
  });

  SequencePlan plan;
  plan.batch = batch;
  for (auto [value, field] : llvm::zip_equal(record, recordFields))
    plan.*field = value;
  const Val within = index - record[key];
  k.when((within >= 0) & (within < planner.lengthOf(k, plan, list)), [&] { body(plan, within); });
}

} // namespace lanewise
