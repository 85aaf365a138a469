#include "tools/harness/Batch.h"
#include "tools/ops/Attention/Check.h"

namespace lanewise::harness {
namespace {

class Attention : public Operation {
public:
  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names{.required = batchInputs(spec),
                        .optional = {"sinks"},
                        .outputs = {"out", "lse"},
                        .scalars = {"max_seqlen_q", "max_seqlen_kv", "partition_size"}};
    names.required.insert(names.required.begin(), "q");
    for (const auto &entry : spec.aux)
      names.required.push_back(entry.first);
    if (spec[key::layout] != Layout::Packed && !spec[key::pageSize])
      names.optional.emplace_back("kv_lens");
    return names;
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    Tensors tensors;
    BatchBuilder batch(spec, shape, seed, tensors);
    batch.addTokens("q", shape.qHeads, spec[key::headDim]);
    batch.addCaches();
    addAux(spec, seed, tensors,
           [&] { return auxReach(reference::Call(spec, viewsOf(tensors), scalars)); });
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    Dims shape = shapeOf(tensors, "q", spec[key::layout] == Layout::Packed ? 3 : 4);
    shape.back() = spec[key::vHeadDim];
    addTensor(tensors, "out", spec[key::dtype], shape);
    shape.pop_back();
    // In every layout, lse has its heads before its tokens.
    if (spec[key::layout] != Layout::Bhsd)
      std::swap(shape[shape.size() - 2], shape.back());
    addTensor(tensors, "lse", DType::F32, shape);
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
