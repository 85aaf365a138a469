#include "tools/ops/SparseMla/PlanAscend.h"

#include "runtime/Error.h"
#include "templates/SparseMla/Spec.h"

#include <limits>

namespace lanewise::harness {
namespace {

using std::to_string;

int32_t word(int64_t value) {
  if (value > std::numeric_limits<int32_t>::max())
    throw badInput("the ascend format cannot hold the count " + to_string(value));
  return int32_t(value);
}

/// Each of the plan's cores that has work becomes `width` equal records.
void addAttention(const PlanWork &work, const Plan &plan, int64_t width, AscendPlan &ascend) {
  std::vector<PlanPoint> ends;
  for (int64_t core = 0; core < plan.cores(); ++core)
    if (plan.load(work, core) > 0)
      ends.push_back(plan.cuts[core + 1].at);
  if (ends.empty())
    ends.push_back({work.batch()});

  PlanPoint start;
  int64_t slots = 0, most = 0;
  auto *record = ascend.attention.data();
  for (const PlanPoint &end : ends) {
    record = std::fill_n(record, width,
                         AscendPlan::Attention{1, word(start.batch), word(start.block),
                                               word(start.keys), word(end.batch), word(end.block),
                                               word(end.keys), word(slots), 0});
    const bool oneBlock = start.batch == end.batch && start.block == end.block;
    slots += int(start.keys > 0 && !oneBlock) + int(end.keys > 0);
    most = std::max(most, work.keyBlocksBefore(end) - work.keyBlocksBefore(start));
    start = end;
  }
  for (int64_t core = 0; width > 1 && core < width * plan.cores(); ++core)
    ascend.attention[core].mostKeyBlocks = word(most);
}

/// Each merge has one core, and each spare core joins the merge whose cores have most to read.
Dims dealMergeCores(const std::vector<PlanMerge> &merges, int64_t heads) {
  Dims shares(merges.size(), 1);
  auto load = [&](size_t m) {
    return shares[m] == heads ? 0 : merges[m].parts * ((heads + shares[m] - 1) / shares[m]);
  };
  for (int64_t used = std::ssize(merges); !merges.empty() && used < ascendMergeCores; ++used) {
    size_t busiest = 0;
    for (size_t m = 1; m < merges.size(); ++m)
      busiest = load(m) > load(busiest) ? m : busiest;
    shares[busiest] = std::min(shares[busiest] + 1, heads);
  }
  return shares;
}

void addMerges(const std::vector<PlanMerge> &merges, int64_t heads, AscendPlan &ascend) {
  const Dims shares = dealMergeCores(merges, heads);
  int64_t core = 0, slots = 0;
  for (size_t m = 0; m < merges.size(); slots += merges[m++].parts) {
    const PlanPoint &at = merges[m].at;
    for (int64_t share = 0; share < shares[m]; ++share) {
      const int64_t first = heads * share / shares[m], last = heads * (share + 1) / shares[m];
      ascend.merge[core++] = {1,
                              word(at.batch),
                              word(at.block),
                              word(slots),
                              word(merges[m].parts),
                              word(first),
                              word(last - first),
                              0};
    }
  }
}

} // namespace

// A query block there is one query with all its heads, and two cores share one of more than 64.
AscendPlan planForAscend(PlanCall call, int64_t cores) {
  constexpr int64_t mostHeads = 2 * lw::planHeads;
  const int64_t heads = reference::integerOf(call.scalars, "num_heads_q", 0);
  const int64_t width = heads > lw::planHeads ? 2 : 1;
  if (heads > mostHeads)
    throw badInput("the ascend format holds at most " + to_string(mostHeads) +
                   " heads, but the call has " + to_string(heads));
  if (cores < width || cores > ascendCores)
    throw badInput("the ascend format is for " + to_string(width) + " to " +
                   to_string(ascendCores) + " cores" + (width > 1 ? " at more than 64 heads" : "") +
                   ", not " + to_string(cores));
  call.scalars["num_heads_q"] = std::min<int64_t>(heads, lw::planHeads);
  const auto [work, plan] = planOnCpu(call, cores / width);
  AscendPlan ascend{};
  addAttention(work, plan, width, ascend);
  addMerges(plan.merges(), heads, ascend);
  return ascend;
}

} // namespace lanewise::harness
