#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/ops/Merge/Check.h"

namespace lanewise::harness {
namespace {

class Merge : public Operation {
public:
  ArgumentNames arguments(const Spec &) const override {
    return {.required = {"out_a", "lse_a", "out_b", "lse_b"}, .outputs = {"out", "lse"}};
  }

  Names moreSizes() const override { return {}; }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &,
                       uint64_t seed) const override {
    // Wide enough that either part often outweighs the other.
    constexpr double lseDeviation = 3;
    Tensors tensors;
    for (const char *name : {"out_a", "out_b"})
      fillNormal(addTensor(tensors, name, spec[key::dtype],
                           {shape.batch, shape.qHeads, shape.qLen, spec[key::headDim]}),
                 seed, name);
    for (const char *name : {"lse_a", "lse_b"})
      fillNormal(addTensor(tensors, name, DType::F32, {shape.batch, shape.qHeads, shape.qLen}),
                 seed, name, lseDeviation);
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    Dims shape = shapeOf(tensors, "out_a", 4);
    addTensor(tensors, "out", spec[key::dtype], shape);
    shape.pop_back();
    addTensor(tensors, "lse", DType::F32, shape);
  }

  reference::CheckReport check(const Spec &, const Tensors &before, const Tensors &after,
                               const Scalars &, const reference::CheckOptions &) const override {
    return reference::checkMerge(viewsOf(before), viewsOf(after));
  }

  /// Two products and a sum for each element.
  reference::Work work(const Spec &, const Tensors &tensors, const Scalars &) const override {
    return {.flop = 3 * double(tensors.at("out").count()), .bytes = bytesIn(tensors)};
  }
};

} // namespace

const Operation &merge::operation() { return instanceOf<Merge>(); }

} // namespace lanewise::harness
