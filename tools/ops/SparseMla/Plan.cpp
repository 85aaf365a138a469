#include "tools/ops/SparseMla/Plan.h"

#include "templates/SparseMla/Spec.h"

namespace lanewise::harness {
namespace {

using std::to_string;

constexpr int64_t dearestBlock = 2;

std::string describeCut(const Plan &plan, int64_t c) {
  const auto &[at, first, parts] = plan.cuts[c];
  return "metadata[" + to_string(c) + "] is " +
         reference::toString(Dims{at.batch, at.block, at.keys, first, parts});
}

/// Ranges that meet, in order, from the start to the end, hold every block once.
std::string findGap(const PlanWork &work, const Plan &plan) {
  if (plan.cuts.front().at != PlanPoint{})
    return describeCut(plan, 0) + ", but the first core must start at the first block";
  if (plan.cuts.back().at != PlanPoint{work.batch()})
    return describeCut(plan, plan.cores()) + ", but the last core must end at sequence " +
           to_string(work.batch());
  for (int64_t c = 1; c <= plan.cores(); ++c) {
    if (!work.has(plan.cuts[c].at))
      return describeCut(plan, c) + ", but the call has no such block";
    if (plan.cuts[c].at < plan.cuts[c - 1].at)
      return describeCut(plan, c) + ", which is before the cut above it";
  }
  return "";
}

std::string findBadMerge(const Plan &plan) {
  const std::vector<PlanMerge> &cuts = plan.cuts;
  for (int64_t c = 0; c <= plan.cores();) {
    const PlanPoint &at = cuts[c].at;
    int64_t end = c + 1;
    for (; at.keys > 0 && cuts[end].at.batch == at.batch && cuts[end].at.block == at.block; ++end)
      if (cuts[end].at == cuts[end - 1].at)
        return describeCut(plan, end) + ", which leaves core " + to_string(end - 1) +
               " no part of the query block that it shares";
    const int64_t first = at.keys > 0 ? c - 1 : 0, parts = at.keys > 0 ? end - first : 0;
    for (; c < end; ++c)
      if (cuts[c].first != first || cuts[c].parts != parts)
        return describeCut(plan, c) + ", but its merge has first core " + to_string(first) +
               " and " + to_string(parts) + " parts";
  }
  return "";
}

std::string findOverload(const PlanWork &work, const Plan &plan) {
  for (int64_t core = 0; core < plan.cores(); ++core)
    if (int64_t load = plan.load(work, core); load - dearestBlock > work.total() / plan.cores())
      return "core " + to_string(core) + " has a load of " + to_string(load) +
             ", more than one block over the mean of " + to_string(work.total()) + " / " +
             to_string(plan.cores());
  return "";
}

} // namespace

bool PlanWork::has(const PlanPoint &point) const {
  if (point == PlanPoint{} || point == PlanPoint{batch()})
    return true;
  return point.batch >= 0 && point.batch < batch() && point.block >= 0 &&
         point.block < queryBlocks(point.batch) && point.keys >= 0 &&
         point.keys < std::max<int64_t>(keyBlocks(point), 1);
}

int64_t PlanWork::keyBlocks(const PlanPoint &point) const {
  const int64_t index = indexOf(point);
  return index == queryBlocks() ? 0 : costs[index + 1] - costs[index] - 1;
}

int64_t PlanWork::costBefore(const PlanPoint &point) const {
  return costs[indexOf(point)] + (point.keys > 0 ? 1 + point.keys : 0);
}

int64_t PlanWork::keyBlocksBefore(const PlanPoint &point) const {
  return costs[indexOf(point)] - indexOf(point) + point.keys;
}

Plan::Plan(const reference::View &metadata) {
  const int64_t all = metadata.shape[0] - 1;
  gang += std::clamp<int64_t>(metadata.integer({0, lw::CutParts}), 0, all - 1);
  for (int64_t c = 0; c <= all / gang; ++c) {
    auto word = [&](lw::CutWord index) { return metadata.integer({c, index}); };
    cuts.push_back({{word(lw::CutBatch), word(lw::CutBlock), word(lw::CutKeys)},
                    word(lw::CutFirst),
                    word(lw::CutParts)});
  }
  cuts[0].parts -= gang - 1;
}

int64_t Plan::load(const PlanWork &work, int64_t core) const {
  return work.costBefore(cuts[core + 1].at) - work.costBefore(cuts[core].at);
}

std::vector<PlanMerge> Plan::merges() const {
  std::vector<PlanMerge> merges;
  for (int64_t c = 1; c < cores(); ++c)
    if (const auto &[at, first, parts] = cuts[c]; parts > 0 && c == first + 1)
      merges.push_back({{at.batch, at.block}, first, parts});
  return merges;
}

std::string findPlanFault(const PlanWork &work, const Plan &plan) {
  std::string fault = findGap(work, plan);
  if (fault.empty())
    fault = findBadMerge(plan);
  return fault.empty() ? findOverload(work, plan) : fault;
}

} // namespace lanewise::harness
