#include "tools/harness/Batch.h"
#include "tools/ops/SparseMla/Check.h"
#include "tools/ops/SparseMla/Inputs.h"
#include "tools/ops/SparseMla/PlanText.h"

namespace lanewise::harness {
namespace {

using reference::argumentOf;

class SparseMla : public PlannedOperation {
public:
  std::string sampleKeys() const override {
    return R"("dtype": "bf16", "head_dim": 576, "layout_kv": "PA_BBND", "ori_mask_mode": 3,
      "example": {"batch": 2, "q_heads": 64, "q_len": 1, "kv_len": 1000})";
  }

  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names{.required = {"q"},
                        .optional = {"sinks", "metadata", "seqused_q", "cmp_residual_kv"},
                        .outputs = {"out", "lse"}};
    if (spec[mla::layoutQ] == mla::MlaLayout::Tnd)
      names.required.emplace_back("cu_seqlens_q");
    if (spec[mla::statistics])
      names.outputs.insert(names.outputs.end(), {"key_lse", "max_logits"});
    for (const auto &entry : spec.aux)
      names.required.push_back(entry.first);
    for (reference::MlaSource source : reference::mlaSources) {
      for (const char *suffix : {"_kv", "_sparse_indices", "_topk_length"})
        names.optional.push_back(argumentOf(source, suffix));
      names.optional.push_back(argumentOf(source, "_kv", "seqused_"));
      if (spec[mla::layoutKv] == mla::MlaLayout::PaBbnd)
        names.optional.push_back(argumentOf(source, "_block_table"));
      if (spec[mla::layoutKv] == mla::MlaLayout::Tnd)
        names.optional.push_back(argumentOf(source, "_kv", "cu_seqlens_"));
    }
    return names;
  }

  std::any ownShape(const Sizes &sizes, const Scalars &) const override {
    MlaShape shape;
    shape.oriPageSize = sizes.get("ori_page_size", shape.oriPageSize, "cmp_page_size");
    shape.cmpPageSize = sizes.get("cmp_page_size", shape.cmpPageSize, "ori_page_size");
    shape.oriTopk = sizes.get("ori_topk", 0);
    shape.cmpTopk = sizes.get("cmp_topk", 0);
    shape.hasOri = sizes.get("has_ori_kv", 1) != 0;
    if (sizes.numbers.contains("has_cmp_kv"))
      shape.hasCmp = sizes.numbers.at("has_cmp_kv") != 0;
    return shape;
  }

  Tensors randomOutline(const Spec &spec, const Shape &shape, const Scalars &) const override {
    return randomMlaOutline(spec, shape, 0);
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    Tensors tensors = randomMlaInputs(reference::withStatedWindow(spec, scalars), shape, seed);
    addAux(spec, seed, tensors,
           [&] { return auxReach(reference::MlaCall(spec, viewsOf(tensors), scalars)); });
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    Dims shape = shapeOf(tensors, "q", spec[mla::layoutQ] == mla::MlaLayout::Tnd ? 3 : 4);
    shape.back() = spec[key::vHeadDim];
    addTensor(tensors, "out", spec[key::dtype], shape);
    shape.pop_back();
    shape.insert(shape.end() - 2, 1);
    for (const std::string &name : arguments(spec).outputs)
      if (name != "out")
        addTensor(tensors, name, DType::F32, shape);
  }

  reference::CheckReport check(const Spec &spec, const Tensors &, const Tensors &after,
                               const Scalars &scalars,
                               const reference::CheckOptions &options) const override {
    return reference::checkMla({spec, viewsOf(after), scalars}, options);
  }

  reference::Work work(const Spec &spec, const Tensors &tensors,
                       const Scalars &scalars) const override {
    return reference::measureWork(reference::MlaCall(spec, viewsOf(tensors), scalars));
  }
};

} // namespace

const Operation &sparse_mla::operation() { return instanceOf<SparseMla>(); }

} // namespace lanewise::harness
