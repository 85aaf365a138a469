#include "tools/harness/Inputs.h"

#include "runtime/Error.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"

#include <algorithm>

namespace lanewise::harness {
namespace {

/// The least value that an extent allows from `wanted` up.
int64_t resolve(const Extent &extent, int64_t wanted) {
  if (extent.exact)
    return extent.value;
  return checkedSize(1, wanted, extent.value - 1) / extent.value * extent.value;
}

Dims auxShape(const AuxSpec &aux, const Dims &reach) {
  Dims shape;
  for (size_t axis = 0; axis < aux.shape.size(); ++axis)
    shape.push_back(resolve(aux.shape[axis], reach[axis]));
  return shape;
}

} // namespace

Shape exampleShape(const std::map<std::string, int64_t> &example) {
  auto size = [&](const std::string &name, const std::string &twin, int64_t fallback) {
    auto found = example.find(example.contains(name) ? name : twin);
    if (found != example.end() && found->second < 0)
      throw badInput(found->first + " is " + std::to_string(found->second) +
                     ", but a size cannot be negative");
    return found == example.end() ? fallback : found->second;
  };
  Shape shape{size("batch", "batch", 2), size("q_heads", "kv_heads", 4),
              size("kv_heads", "q_heads", 4), size("q_len", "kv_len", 256),
              size("kv_len", "q_len", 256)};
  shape.state.heads = size("heads", "groups", shape.state.heads);
  shape.state.groups = size("groups", "groups", shape.state.groups);
  MlaShape &mla = shape.mla;
  mla.oriPageSize = size("ori_page_size", "cmp_page_size", mla.oriPageSize);
  mla.cmpPageSize = size("cmp_page_size", "ori_page_size", mla.cmpPageSize);
  mla.oriTopk = size("ori_topk", "ori_topk", 0);
  mla.cmpTopk = size("cmp_topk", "cmp_topk", 0);
  mla.hasOri = size("has_ori_kv", "has_ori_kv", 1) != 0;
  if (example.contains("has_cmp_kv"))
    mla.hasCmp = example.at("has_cmp_kv") != 0;
  if (shape.kvHeads == 0 || shape.qHeads % shape.kvHeads != 0)
    throw badInput("q_heads (" + std::to_string(shape.qHeads) +
                   ") must be a multiple of kv_heads (" + std::to_string(shape.kvHeads) +
                   "), which must be positive");
  return shape;
}

// An index may come from another tensor, so this repeats until no size grows.
void addAux(const Spec &spec, uint64_t seed, Tensors &tensors,
            const std::function<std::map<std::string, Dims>()> &reachOf) {
  std::map<std::string, Dims> reach;
  for (const auto &[name, aux] : spec.aux)
    reach[name].assign(aux.shape.size(), 1);
  for (bool grew = !spec.aux.empty(); grew;) {
    grew = false;
    for (const auto &entry : spec.aux) {
      const std::string &name = entry.first;
      HostTensor &tensor = tensors[name];
      if (tensor.data && std::ranges::equal(auxShape(entry.second, reach[name]), tensor.shape,
                                            std::less_equal<>()))
        continue;
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
        reach[name][axis] = std::max(reach[name][axis], tensor.shape[axis]);
      tensor = named(name, [&] { return makeAux(entry.second, reach[name]); });
      fillAux(tensor, seed, name);
      grew = true;
    }
    if (grew)
      reach = reachOf();
  }
}

HostTensor makeAux(const AuxSpec &aux, const Dims &reach) {
  Dims shape = auxShape(aux, reach), strides = denseStrides(shape);
  int64_t span = 1;
  for (size_t axis = shape.size(); aux.strides && axis-- > 0;) {
    strides[axis] = resolve((*aux.strides)[axis], span);
    span = std::max(span, checkedSize(strides[axis], shape[axis]));
  }
  return {aux.dtype, shape, strides, aux.offset.value};
}

} // namespace lanewise::harness
