#include "templates/Attention/Spec.h"
#include "tools/harness/Attention.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/ops/Attention/Check.h"

namespace lanewise::harness {
namespace {

using ops::attention::keyBlock;
using ops::attention::queryBlock;

/// A list for each kv head, with a quarter as many entries as there are blocks. Some repeat, and
/// some are padding.
void addKeyLists(const Spec &spec, const Shape &shape, uint64_t seed, Tensors &tensors) {
  const reference::Call call(spec, viewsOf(tensors));
  int64_t longest = 0;
  for (int64_t b = 0; b < call.batch; ++b)
    longest = std::max(longest, call.sequence(b).kvLen);
  const int64_t blocks = longest / spec[keyBlock].value_or(1) + 1,
                queries = spec[queryBlock].value_or(1);
  Dims sizes = tensors.at("q").shape;
  const size_t headAxis = spec[key::layout] == Layout::Bshd ? 2 : 1;
  sizes[headAxis] = shape.kvHeads;
  sizes[sizes.size() == 3 ? 0 : 3 - headAxis] = (call.qSize + queries - 1) / queries;
  sizes.back() = blocks / 4 + 1;
  const RandomStream random(seed, "indices");
  addTensor(tensors, "indices", DType::I32, sizes).generate([&](const Dims &, int64_t place) {
    return random.below(blocks + 2, place) - 1;
  });
}

/// As if the mask mod kept every key, and no two lists had a key in common.
reference::Work listedWork(const reference::Call &call) {
  double keys = 0;
  for (int64_t b = 0; b < call.batch; ++b)
    for (reference::Row row = call.sequence(b); row.q < row.qLen; ++row.q)
      for (row.h = 0; row.h < call.qHeads; row.h += call.qHeads / call.kvHeads)
        keys += double(reference::listedKeys(call, row).size());
  const double elements = keys * (call.spec[key::headDim] + call.spec[key::vHeadDim]);
  reference::Work work{2 * elements * double(call.qHeads) / double(call.kvHeads),
                       elements / call.spec[queryBlock].value_or(1) *
                           bytesOf(call.spec[key::kvDType])};
  work.bytes = std::min(work.bytes, call.tensors.at("k").bytes() + call.tensors.at("v").bytes());
  for (const char *name : {"q", "out", "indices"})
    work.bytes += call.tensors.at(name).bytes();
  return work;
}

class Attention : public Operation {
public:
  std::string sampleKeys() const override {
    return R"j("dtype": "bf16", "head_dim": 128, "causal": true,
      "score_mod": "30 * tanh(score / 30)", "example": {"batch": 1, "q_heads": 2, "q_len": 300})j";
  }

  std::map<std::string, std::string> otherSamples() const override {
    return {
        {"FP8", sampleKeys() + R"(, "q_dtype": "e4m3", "kv_dtype": "e4m3", "scale_block": 128)"}};
  }

  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names = attentionArguments(spec);
    names.outputs = {"out", "lse"};
    if ((spec[key::layout] == Layout::Packed || spec[key::pageSize]) &&
        !spec.aux.contains("work_plan"))
      names.optional.emplace_back("work_plan");
    if (spec[keyBlock])
      names.required.emplace_back("indices");
    names.scalars.emplace_back("partition_size");
    return names;
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    Tensors tensors = attentionInputs(spec, shape, scalars, seed);
    if (spec[keyBlock])
      addKeyLists(spec, shape, seed, tensors);
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    addAttentionResults(spec, tensors);
  }

  reference::CheckReport check(const Spec &spec, const Tensors &, const Tensors &after,
                               const Scalars &scalars,
                               const reference::CheckOptions &options) const override {
    return reference::check({spec, viewsOf(after), scalars}, options);
  }

  reference::Work work(const Spec &spec, const Tensors &tensors,
                       const Scalars &scalars) const override {
    const reference::Call call(spec, viewsOf(tensors), scalars);
    return spec[keyBlock] ? listedWork(call) : reference::measureWork(call);
  }
};

} // namespace

const Operation &attention::operation() { return instanceOf<Attention>(); }

} // namespace lanewise::harness
