#include "tools/harness/Attention.h"
#include "tools/harness/Batch.h"
#include "tools/ops/AttentionBackward/Check.h"
#include "tools/ops/AttentionBackward/Forward.h"
#include "tools/reference/Survey.h"

namespace lanewise::harness {
namespace {

class AttentionBackward : public Operation {
public:
  std::string sampleKeys() const override {
    return R"("dtype": "bf16", "head_dim": 128, "causal": true,
      "example": {"batch": 1, "q_heads": 2, "q_len": 300})";
  }

  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names = attentionArguments(spec);
    names.required.insert(names.required.end(), {"out", "lse", "d_out"});
    names.optional.emplace_back("d_lse");
    names.outputs = reference::gradientNames(spec);
    return names;
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    Tensors tensors = attentionInputs(spec, shape, scalars, seed);
    BatchBuilder(spec, shape, seed, tensors).addTokens("d_out", shape.qHeads, spec[key::vHeadDim]);
    addAttentionResults(spec, tensors);
    runForward(spec, tensors, scalars);
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    for (const std::string &name : reference::gradientNames(spec)) {
      const std::string input = name.substr(2);
      const bool isOperand = input == "q" || input == "k" || input == "v";
      if (tensors.contains(input))
        addTensor(tensors, name, isOperand ? spec[key::dtype] : DType::F32,
                  tensors.at(input).shape);
    }
  }

  reference::CheckReport check(const Spec &spec, const Tensors &, const Tensors &after,
                               const Scalars &scalars,
                               const reference::CheckOptions &options) const override {
    return reference::checkGradients({spec, viewsOf(after), scalars}, options);
  }

  /// Three matmuls run over the head dim of Q and K, and two over that of V.
  reference::Work work(const Spec &spec, const Tensors &tensors,
                       const Scalars &scalars) const override {
    reference::Work work = reference::measureWork(reference::Call(spec, viewsOf(tensors), scalars));
    const double dim = spec[key::headDim], vDim = spec[key::vHeadDim];
    work.flop = work.flop / (dim + vDim) * (3 * dim + 2 * vDim);
    return work;
  }
};

} // namespace

const Operation &attention_backward::operation() { return instanceOf<AttentionBackward>(); }

} // namespace lanewise::harness
