// From a sparse MLA's arguments to its planner's, and back to the work that those stand for.
#include "runtime/Error.h"
#include "templates/SparseMla/Spec.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Launch.h"
#include "tools/ops/SparseMla/Faults.h"
#include "tools/ops/SparseMla/Plan.h"
#include "tools/reference/Faults.h"

namespace lanewise::harness {
namespace {

using reference::argumentOf;
using reference::MlaSource;
using std::to_string;

/// The host keeps a number for each query block.
constexpr int64_t maxQueryBlocks = int64_t{1} << 26;

int64_t blocksOf(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// The planner never sees the tensor that offsets lead into, so it cannot hold them to its size.
void requireOffsets(const Tensors &tensors, const std::string &name, int64_t tokens) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.dtype != DType::I32 ||
      found->second.shape.size() != 1)
    return;
  if (std::string fault = reference::findBadOffset(name, found->second, tokens); !fault.empty())
    throw badInput(fault);
}

Scalars sizesOf(const Spec &spec, const Tensors &tensors) {
  const bool packed = spec[mla::layoutQ] == mla::MlaLayout::Tnd;
  const Dims q = shapeOf(tensors, "q", packed ? 3 : 4);
  Scalars sizes = {{"num_heads_q", q[q.size() - 2]}};
  if (packed)
    requireOffsets(tensors, "cu_seqlens_q", q[0]);
  else
    sizes.insert({{"batch_size", q[0]}, {"max_seqlen_q", q[1]}});
  for (MlaSource source : reference::mlaSources) {
    const std::string cache = argumentOf(source, "_kv");
    sizes["has_" + cache] = int64_t{tensors.contains(cache)};
    if (const std::string list = argumentOf(source, "_sparse_indices"); tensors.contains(list))
      sizes[argumentOf(source, "_topk")] = shapeOf(tensors, list, q.size()).back();
    if (tensors.contains(cache) && spec[mla::layoutKv] == mla::MlaLayout::Bsnd)
      sizes["max_seqlen_" + cache] = shapeOf(tensors, cache, 4)[1];
    if (tensors.contains(cache) && spec[mla::layoutKv] == mla::MlaLayout::Tnd)
      requireOffsets(tensors, "cu_seqlens_" + cache, shapeOf(tensors, cache, 3)[0]);
  }
  return sizes;
}

/// The tensors of a sparse MLA that a planner's arguments describe. The added ones are only shapes.
reference::Views outlineOf(const Spec &spec, const Tensors &tensors, const Scalars &scalars) {
  auto size = [&](const std::string &name) { return reference::integerOf(scalars, name, 0); };
  reference::Views views = viewsOf(tensors);
  Dims &q = views["q"].shape;
  if (spec[mla::layoutQ] == mla::MlaLayout::Tnd)
    q = {lw::maxExtent, size("num_heads_q"), 0};
  else
    q = {size("batch_size"), size("max_seqlen_q"), size("num_heads_q"), 0};
  for (MlaSource source : reference::mlaSources) {
    const std::string cache = argumentOf(source, "_kv");
    if (reference::integerOf(scalars, "has_" + cache, 1) == 0)
      continue;
    const int64_t stated = size("max_seqlen_" + cache);
    const bool bounded = spec[mla::layoutKv] == mla::MlaLayout::Bsnd &&
                         (stated > 0 || !views.contains("seqused_" + cache));
    views[cache].shape = {lw::maxExtent, bounded ? stated : lw::maxExtent};
    if (const int64_t topk = size(argumentOf(source, "_topk")); topk > 0)
      views[argumentOf(source, "_sparse_indices")].shape = {topk};
    if (const std::string cut = argumentOf(source, "_topk_length"); views.contains(cut))
      q[0] = std::min(q[0], views.at(cut).shape[0]);
  }
  return views;
}

} // namespace

const std::vector<std::string> &planTensorNames() {
  static const Names names = {"cu_seqlens_q",    "cu_seqlens_ori_kv", "cu_seqlens_cmp_kv",
                              "seqused_q",       "seqused_ori_kv",    "seqused_cmp_kv",
                              "cmp_residual_kv", "ori_topk_length",   "cmp_topk_length"};
  return names;
}

PlanCall::PlanCall(const Spec &stated, const Tensors &given, Scalars values)
    : spec{.origin = stated.origin,
           .op = &ops::sparse_mla_plan::form,
           .values = reference::withStatedWindow(stated, values).values},
      json(normalise(spec)),
      scalars(stated.op == &mla::form ? sizesOf(stated, given) : std::move(values)) {
  std::erase_if(scalars, [&](const auto &entry) { return stated.scalars.contains(entry.first); });
  for (const std::string &name : planTensorNames())
    if (given.contains(name))
      tensors[name] = given.at(name);
}

const HostTensor &PlanCall::addMetadata(int64_t cores) {
  if (cores < 1 || cores > lw::maxPlanCores)
    throw badInput("a plan is for 1 to " + to_string(lw::maxPlanCores) + " cores, not " +
                   to_string(cores));
  return addTensor(tensors, "metadata", DType::I32, {cores + 1, lw::CutWords});
}

PlanWork::PlanWork(const Spec &spec, const Tensors &tensors, const Scalars &scalars, int64_t gang) {
  const reference::MlaCall call(spec, outlineOf(spec, tensors, scalars), scalars);
  reference::CheckReport report;
  specified = reference::checkIndices(call, report);
  inputFaults = report.inputFaults;

  const int64_t headBlocks = blocksOf(call.qHeads, lw::planHeads);
  for (int64_t b = 0; b < call.batch; ++b) {
    firstBlocks.push_back(firstBlocks.back() + blocksOf(call.sequence(b).qSpan * headBlocks, gang));
    if (firstBlocks.back() > maxQueryBlocks)
      throw badInput("the call is too large to list: it has more than 2^26 query blocks");
    for (int64_t q = 0; headBlocks > 0 && q < call.sequence(b).qSpan; ++q) {
      int64_t cost = 1;
      for (MlaSource source : reference::mlaSources)
        if (const auto [first, last] = call.range(source, b, q); first < last)
          cost += blocksOf(call.listLength(source, b, q).value_or(last - first), lw::planKeys);
      for (int64_t block = q * headBlocks; block < (q + 1) * headBlocks; ++block) {
        if (block % gang == 0)
          costs.push_back(costs.back());
        costs.back() = std::max(costs.back(), costs.end()[-2] + cost);
      }
    }
  }
}

std::pair<PlanWork, Plan> planOnCpu(PlanCall call, int64_t cores) {
  const HostTensor &metadata = call.addMetadata(cores);
  Device &cpu = Device::get("cpu");
  const CompiledKernel kernel(call.json, cpu.id(), call.spec.origin.c_str());
  // The launch checks the arguments, and the work their contents, before the kernel reads them.
  Launch launch(kernel, cpu, call.tensors, call.scalars);
  PlanWork work(call.spec, call.tensors, call.scalars);
  if (!work.inputFaults.empty())
    throw badInput(work.inputFaults.front());
  launch.run(*cpu.newStream());
  Plan plan(metadata);
  if (std::string fault = findPlanFault(work, plan); !fault.empty())
    throw Error(Error::Kind::Internal, "the planner is at fault: " + fault);
  return {std::move(work), std::move(plan)};
}

} // namespace lanewise::harness
