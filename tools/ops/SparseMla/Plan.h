// A sparse MLA's plan on the host: the blocks that it deals out, and who gets which.
#pragma once

#include "tools/harness/HostTensor.h"
#include "tools/ops/SparseMla/Call.h"

namespace lanewise::harness {

/// The SMs of an H100 or H200.
constexpr int64_t defaultPlanCores = 132;

/// A key block: its sequence, its query block among that sequence's, and its place in that block.
struct PlanPoint {
  int64_t batch = 0, block = 0, keys = 0;

  auto operator<=>(const PlanPoint &) const = default;
};

/// A call's query blocks. Each costs 1 for each key block, and 1 more with its first.
class PlanWork {
public:
  /// Of the arguments of a "sparse_mla_metadata" launch that has accepted them. For gangs of
  /// cores, a block is a run of `gang` query blocks, and costs as much as the dearest of them.
  PlanWork(const Spec &spec, const Tensors &tensors, const Scalars &scalars, int64_t gang = 1);

  int64_t batch() const { return std::ssize(firstBlocks) - 1; }
  int64_t queryBlocks() const { return firstBlocks.back(); }
  int64_t queryBlocks(int64_t b) const { return firstBlocks[b + 1] - firstBlocks[b]; }
  int64_t total() const { return costs.back(); }
  /// Whether a core may start or end there.
  bool has(const PlanPoint &point) const;

  /// These take a point that the work has. The first is of the point's query block.
  int64_t keyBlocks(const PlanPoint &point) const;
  int64_t costBefore(const PlanPoint &point) const;
  int64_t keyBlocksBefore(const PlanPoint &point) const;

  /// Lengths that the planner clamps, as in a CheckReport.
  std::vector<std::string> inputFaults;
  bool specified = true; ///< Whether they leave a plan to check.

private:
  int64_t indexOf(const PlanPoint &point) const { return firstBlocks[point.batch] + point.block; }

  Dims firstBlocks = {0}; ///< Of each sequence, and the end.
  Dims costs = {0};       ///< Before each query block, and the end.
};

/// The query block at `at` is shared by `parts` cores from `first` on.
struct PlanMerge {
  PlanPoint at;
  int64_t first = 0, parts = 0;

  bool operator==(const PlanMerge &) const = default;
};

/// The records of a `metadata` tensor. Where cores work in gangs, each gang counts as one.
struct Plan {
  explicit Plan(const reference::View &metadata);

  int64_t cores() const { return std::ssize(cuts) - 1; }
  int64_t load(const PlanWork &work, int64_t core) const;
  /// One for each query block that is cut, at its first key block.
  std::vector<PlanMerge> merges() const;

  /// Core c has the work from cut c up to cut c + 1.
  std::vector<PlanMerge> cuts;
  int64_t gang = 1;
};

/// Names the first breach of these rules, or gives "": the cores cover every block once, each cut
/// names the cores that share its query block, and no load exceeds the mean by more than one
/// block's cost.
std::string findPlanFault(const PlanWork &work, const Plan &plan);

/// The arguments of a "sparse_mla_metadata" launch.
struct PlanCall {
  /// That plans for a call of either sparse MLA op. Of the queries, caches and lists, only the
  /// shapes are read.
  PlanCall(const Spec &stated, const Tensors &given, Scalars values = {});

  /// Gives the call a new `metadata`.
  const HostTensor &addMetadata(int64_t cores);

  Spec spec;
  std::string json;
  Tensors tensors;
  Scalars scalars;
};

/// Runs the planner's kernel. Throws at a fault in the inputs or in the plan.
std::pair<PlanWork, Plan> planOnCpu(PlanCall call, int64_t cores);

/// The tensors whose elements the planner reads.
const std::vector<std::string> &planTensorNames();

} // namespace lanewise::harness
