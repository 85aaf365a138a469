#include "tools/harness/Inputs.h"

#include "runtime/Error.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/reference/Survey.h"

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

int64_t Sizes::get(const std::string &name, int64_t fallback, const std::string &twin) const {
  auto found = numbers.find(numbers.contains(name) ? name : twin);
  if (found != numbers.end() && found->second < 0)
    throw badInput(found->first + " is " + std::to_string(found->second) +
                   ", but a size cannot be negative");
  return found == numbers.end() ? fallback : found->second;
}

Shape exampleShape(Sizes sizes) {
  Shape shape{sizes.get("batch", 2),
              sizes.get("q_heads", 4, "kv_heads"),
              sizes.get("kv_heads", 4, "q_heads"),
              sizes.get("q_len", 256, "kv_len"),
              sizes.get("kv_len", 256, "q_len"),
              sizes.lists["q_lens"],
              sizes.lists["kv_lens"]};
  if (shape.kvHeads == 0 || shape.qHeads % shape.kvHeads != 0)
    throw badInput("q_heads (" + std::to_string(shape.qHeads) +
                   ") must be a multiple of kv_heads (" + std::to_string(shape.kvHeads) +
                   "), which must be positive");
  return shape;
}

// An index may come from another tensor, so this repeats until no size grows.
void addAux(const Spec &spec, uint64_t seed, Tensors &tensors,
            const std::function<std::map<std::string, Dims>()> &reachOf) {
  reference::AuxReach reach = reference::leastReach(spec);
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
