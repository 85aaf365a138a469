#include "tools/ops/SparseMla/PlanText.h"

#include "tools/harness/Text.h"
#include "tools/ops/SparseMla/PlanAscend.h"

#include <nlohmann/json.hpp>

#include <bit>
#include <iomanip>
#include <sstream>

namespace lanewise::harness {
namespace {

using Json = nlohmann::ordered_json;
using std::to_string;
using Rows = std::vector<std::vector<std::string>>;

std::string aligned(const Rows &rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto &row : rows)
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  std::string text;
  for (const auto &row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      text += std::string(2 + widths[column] - row[column].size(), ' ') + row[column];
    text += '\n';
  }
  return text;
}

Dims wordsOf(const PlanPoint &point) { return {point.batch, point.block, point.keys}; }

double meanLoad(const PlanWork &work, const Plan &plan) {
  return double(work.total()) / double(plan.cores());
}

int64_t largestLoad(const PlanWork &work, const Plan &plan) {
  int64_t largest = 0;
  for (int64_t core = 0; core < plan.cores(); ++core)
    largest = std::max(largest, plan.load(work, core));
  return largest;
}

std::string planTable(const std::string &origin, const PlanWork &work, const Plan &plan) {
  Rows cores = {{"core", "start", "end", "load"}}, merges = {{"sequence", "query block", "cores"}};
  for (int64_t core = 0; core < plan.cores(); ++core)
    cores.push_back({to_string(core), reference::toString(wordsOf(plan.cuts[core].at)),
                     reference::toString(wordsOf(plan.cuts[core + 1].at)),
                     to_string(plan.load(work, core))});
  for (const auto &[at, first, parts] : plan.merges())
    merges.push_back({to_string(at.batch), to_string(at.block),
                      to_string(first) + " to " + to_string(first + parts - 1)});
  std::ostringstream text;
  text << origin << ": " << counted(work.queryBlocks(), "query block", "query blocks") << " and "
       << counted(work.total() - work.queryBlocks(), "key block", "key blocks") << " on "
       << counted(plan.cores(), "core", "cores")
       << "\n\nranges, as [sequence, query block, key block]\n"
       << aligned(cores) << "\nload: mean " << std::fixed << std::setprecision(2)
       << meanLoad(work, plan) << ", largest " << largestLoad(work, plan) << "\n\n"
       << counted(std::ssize(merges) - 1, "merge", "merges") << '\n'
       << (merges.size() > 1 ? aligned(merges) : "");
  return text.str();
}

std::string planJson(const PlanWork &work, const Plan &plan) {
  Json cores = Json::array(), merges = Json::array();
  for (int64_t core = 0; core < plan.cores(); ++core)
    cores.push_back({{"start", wordsOf(plan.cuts[core].at)},
                     {"end", wordsOf(plan.cuts[core + 1].at)},
                     {"load", plan.load(work, core)}});
  for (const auto &[at, first, parts] : plan.merges())
    merges.push_back({{"sequence", at.batch},
                      {"query_block", at.block},
                      {"first_core", first},
                      {"parts", parts}});
  const Json json = {{"query_blocks", work.queryBlocks()},
                     {"key_blocks", work.total() - work.queryBlocks()},
                     {"mean_load", meanLoad(work, plan)},
                     {"largest_load", largestLoad(work, plan)},
                     {"cores", cores},
                     {"merges", merges}};
  return json.dump(2) + '\n';
}

/// All the words in decimal, a record to a line.
std::string ascendText(const AscendPlan &plan) {
  std::string text;
  auto addLine = [&](const auto &record) {
    for (int32_t word : std::bit_cast<std::array<int32_t, sizeof record / sizeof(int32_t)>>(record))
      text += to_string(word) + ' ';
    text.back() = '\n';
  };
  std::ranges::for_each(plan.attention, addLine);
  std::ranges::for_each(plan.merge, addLine);
  addLine(plan.unused);
  return text;
}

} // namespace

std::string PlannedOperation::plan(const Spec &spec, const Tensors &tensors, const Scalars &scalars,
                                   const PlanOptions &options) const {
  const PlanCall call(spec, tensors, scalars);
  if (options.format == "ascend") {
    const AscendPlan plan = planForAscend(call, options.cores.value_or(ascendCores));
    return options.toFile ? std::string(reinterpret_cast<const char *>(&plan), sizeof plan)
                          : ascendText(plan);
  }
  const auto [work, plan] = planOnCpu(call, options.cores.value_or(defaultPlanCores));
  return options.format == "json" ? planJson(work, plan) : planTable(spec.origin, work, plan);
}

} // namespace lanewise::harness
