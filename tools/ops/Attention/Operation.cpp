#include "tools/harness/Attention.h"
#include "tools/ops/Attention/Check.h"

namespace lanewise::harness {
namespace {

class Attention : public Operation {
public:
  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names = attentionArguments(spec);
    names.outputs = {"out", "lse"};
    names.scalars.emplace_back("partition_size");
    return names;
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    return attentionInputs(spec, shape, scalars, seed);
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
    return reference::measureWork(reference::Call(spec, viewsOf(tensors), scalars));
  }
};

} // namespace

const Operation &attention::operation() { return instanceOf<Attention>(); }

} // namespace lanewise::harness
