#include "tools/harness/Attention.h"

#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/reference/Survey.h"

namespace lanewise::harness {

ArgumentNames attentionArguments(const Spec &spec) {
  ArgumentNames names{.required = batchInputs(spec),
                      .optional = {"sinks"},

                      .scalars = {"max_seqlen_q", "max_seqlen_kv"}};
  names.required.insert(names.required.begin(), "q");
  for (const auto &entry : spec.aux)
    names.required.push_back(entry.first);
  if (spec[key::layout] != Layout::Packed && !spec[key::pageSize])
    names.optional.emplace_back("kv_lens");
  if (hasDropout(spec))
    names.required.emplace_back("dropout_seed");
  return names;
}

Tensors attentionInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                        uint64_t seed) {
  Tensors tensors;
  BatchBuilder batch(spec, shape, seed, tensors);
  batch.addTokens("q", shape.qHeads, spec[key::headDim]);
  batch.addCaches();
  addAux(spec, seed, tensors,
         [&] { return auxReach(reference::Call(spec, viewsOf(tensors), scalars)); });
  if (hasDropout(spec)) {
    const RandomStream random(seed, "dropout_seed");
    addTensor(tensors, "dropout_seed", DType::I64, {2}).generate([&](const Dims &, int64_t place) {
      return random.below(int64_t{1} << 53, place);
    });
  }
  return tensors;
}

void addAttentionResults(const Spec &spec, Tensors &tensors) {
  Dims shape = shapeOf(tensors, "q", spec[key::layout] == Layout::Packed ? 3 : 4);
  shape.back() = spec[key::vHeadDim];
  addTensor(tensors, "out", spec[key::dtype], shape);
  shape.pop_back();
  // In every layout, lse has its heads before its tokens.
  if (spec[key::layout] != Layout::Bhsd)
    std::swap(shape[shape.size() - 2], shape.back());
  addTensor(tensors, "lse", DType::F32, shape);
}

} // namespace lanewise::harness
