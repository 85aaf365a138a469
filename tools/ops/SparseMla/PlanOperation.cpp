#include "templates/SparseMla/Spec.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Text.h"
#include "tools/ops/SparseMla/Check.h"
#include "tools/ops/SparseMla/Inputs.h"
#include "tools/ops/SparseMla/PlanText.h"

namespace lanewise::harness {
namespace {

/// The planner's call for a sparse MLA of this shape, as `scalars` change it.
PlanCall randomCall(Spec spec, Shape shape, const Scalars &scalars, uint64_t seed) {
  auto chosen = [&](const char *name, int64_t fallback) {
    return std::clamp<int64_t>(reference::integerOf(scalars, name, fallback), 0, lw::maxExtent);
  };
  auto &mla = shape.own.emplace<MlaShape>(shape.ownAs<MlaShape>());
  shape.batch = chosen("batch_size", shape.batch);
  shape.qLen = chosen("max_seqlen_q", shape.qLen);
  mla.hasOri = chosen("has_ori_kv", int(mla.hasOri)) != 0;
  mla.hasCmp = chosen("has_cmp_kv", int(mla.hasCmp.value_or(spec[mla::cmpRatio] > 1))) != 0;
  mla.oriTopk = chosen("ori_topk", mla.oriTopk);
  mla.cmpTopk = chosen("cmp_topk", mla.cmpTopk);
  spec.op = &mla::form;
  return {spec, randomMlaOutline(spec, shape, seed)};
}

class SparseMlaPlan : public PlannedOperation {
public:
  std::string sampleKeys() const override { return R"("ori_mask_mode": 3)"; }

  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names{.outputs = {"metadata"},
                        .scalars = {"num_heads_q", "batch_size", "max_seqlen_q",
                                    "max_seqlen_ori_kv", "max_seqlen_cmp_kv", "ori_topk",
                                    "cmp_topk", "has_ori_kv", "has_cmp_kv"}};
    for (const std::string &name : planTensorNames()) {
      if (!name.starts_with("cu_seqlens"))
        names.optional.push_back(name);
      else if (name.ends_with("_q") && spec[mla::layoutQ] == mla::MlaLayout::Tnd)
        names.required.push_back(name);
      else if (name.ends_with("_kv") && spec[mla::layoutKv] == mla::MlaLayout::Tnd)
        names.optional.push_back(name);
    }
    return names;
  }

  Names moreSizes() const override {
    return {"batch", "q_heads", "q_len", "kv_len", "q_lens", "kv_lens"};
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    return randomCall(spec, shape, scalars, seed).tensors;
  }

  Scalars randomScalars(const Spec &spec, const Shape &shape, Scalars scalars) const override {
    scalars.merge(randomCall(spec, shape, scalars, 0).scalars);
    return scalars;
  }

  void addOutputs(const Spec &, Tensors &tensors) const override {
    addTensor(tensors, "metadata", DType::I32, {defaultPlanCores + 1, lw::CutWords});
  }

  /// A row is a query block.
  reference::CheckReport check(const Spec &spec, const Tensors &, const Tensors &after,
                               const Scalars &scalars,
                               const reference::CheckOptions &) const override {
    const Plan plan(after.at("metadata"));
    const PlanWork work(spec, after, scalars, plan.gang);
    reference::CheckReport report{.rows = work.queryBlocks(), .inputFaults = work.inputFaults};
    report.subject = "the plan of " + counted(report.rows, "query block", "query blocks");
    if (!work.specified)
      return report;
    report.rowsChecked = report.rows;
    if (std::string fault = findPlanFault(work, plan); !fault.empty())
      report.mismatches.push_back(fault);
    return report;
  }

  reference::Work work(const Spec &, const Tensors &tensors, const Scalars &) const override {
    return {.bytes = bytesIn(tensors)};
  }
};

} // namespace

const Operation &sparse_mla_plan::operation() { return instanceOf<SparseMlaPlan>(); }

} // namespace lanewise::harness
