#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/reference/Compare.h"
#include "tools/reference/Faults.h"

#include <cmath>
#include <set>

namespace lanewise::harness {
namespace {

using reference::CheckReport;

std::string findBadSlot(const HostTensor &slots, int64_t count) {
  std::set<int64_t> taken;
  for (int64_t token = 0; token < slots.shape[0]; ++token) {
    const int64_t slot = slots.integer({token});
    if (slot < -1 || slot >= count)
      return reference::describeEntry("slot_mapping", slots, token) + ", outside the cache's " +
             std::to_string(count) + " slots";
    if (slot >= 0 && !taken.insert(slot).second)
      return reference::describeEntry("slot_mapping", slots, token) + ", as an earlier entry is";
  }
  return "";
}

/// The cache `name` as a launch must leave it.
HostTensor written(const Tensors &before, const std::string &name) {
  constexpr double largestE4M3 = 448;
  const HostTensor &tokens = before.at(name + "_new"), &slots = before.at("slot_mapping");
  const HostTensor cache = before.at(name).clone();
  const int64_t pageSize = cache.shape[1];
  for (int64_t token = 0; token < slots.shape[0]; ++token) {
    const int64_t slot = slots.integer({token});
    for (int64_t h = 0; slot >= 0 && slot < cache.shape[0] * pageSize && h < cache.shape[2]; ++h)
      for (int64_t d = 0; d < cache.shape[3]; ++d) {
        double value = tokens.get({token, h, d});
        if (cache.dtype == DType::F8E4M3) {
          const HostTensor &scales = before.at(name + "_scale");
          value = reference::roundTo(DType::F32, value / scales.get({h % scales.shape[0]}));
          value = std::clamp(value, -largestE4M3, largestE4M3);
        }
        cache.set({slot / pageSize, slot % pageSize, h, d}, value);
      }
  }
  return cache;
}

std::string findDifference(const std::string &name, const HostTensor &got, const HostTensor &want) {
  for (int64_t slot = 0; slot < got.shape[0] * got.shape[1]; ++slot)
    for (int64_t h = 0; h < got.shape[2]; ++h)
      for (int64_t d = 0; d < got.shape[3]; ++d) {
        const std::initializer_list<int64_t> at = {slot / got.shape[1], slot % got.shape[1], h, d};
        const double is = got.get(at), wanted = want.get(at);
        if (is != wanted && !(std::isnan(is) && std::isnan(wanted)))
          return reference::describeElement(
                     name, "slot " + std::to_string(slot) + ", h=" + std::to_string(h), d, is) +
                 reference::describeWanted(wanted, 0);
      }
  return "";
}

class CacheWrite : public Operation {
public:
  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names{.required = {"k_new", "v_new", "k", "v", "slot_mapping"},
                        .outputs = {"k", "v"}};
    if (spec[key::kvDType] == DType::F8E4M3)
      names.required.insert(names.required.end(), {"k_scale", "v_scale"});
    return names;
  }

  Names moreSizes() const override { return {}; }

  /// Every seventh token has no slot.
  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &,
                       uint64_t seed) const override {
    constexpr int64_t pageSize = 16;
    const int64_t pages = shape.qLen / pageSize + shape.sparePages;
    Tensors tensors;
    for (const std::string name : {"k", "v"}) {
      const int64_t width = spec[name == "k" ? key::headDim : key::vHeadDim];
      fillNormal(
          addTensor(tensors, name + "_new", spec[key::dtype], {shape.qLen, shape.kvHeads, width}),
          seed, name);
      addTensor(tensors, name, spec[key::kvDType], {pages, pageSize, shape.kvHeads, width});
      const RandomStream random(seed, name + "_scale");
      if (spec[key::kvDType] == DType::F8E4M3)
        addTensor(tensors, name + "_scale", DType::F32, {shape.scalePerHead ? shape.kvHeads : 1})
            .generate([&](const Dims &, int64_t h) { return (1 + random.uniform(h)) / 200; });
    }
    const HostTensor order = shuffledPages("slot_mapping", checkedSize(pages, pageSize), seed);
    addTensor(tensors, "slot_mapping", DType::I64, {shape.qLen})
        .generate([&](const Dims &, int64_t token) {
          return token % 7 == 6 ? -1 : order.integer({token});
        });
    return tensors;
  }

  void addOutputs(const Spec &, Tensors &) const override {}

  CheckReport check(const Spec &, const Tensors &before, const Tensors &after, const Scalars &,
                    const reference::CheckOptions &) const override {
    const Dims &cache = before.at("k").shape;
    const HostTensor &slots = before.at("slot_mapping");
    const int64_t rows = slots.shape[0] * cache[2];
    CheckReport report{.rows = rows, .rowsChecked = rows};
    const std::string fault = findBadSlot(slots, cache[0] * cache[1]);
    if (reference::noteFault(report, fault) && fault.ends_with("entry is"))
      return report;
    for (const char *name : {"k", "v"})
      if (std::string wrong = findDifference(name, after.at(name), written(before, name));
          !wrong.empty())
        report.mismatches.push_back(wrong);
    return report;
  }

  reference::Work work(const Spec &spec, const Tensors &tensors, const Scalars &) const override {
    const double read = tensors.at("k_new").bytes() + tensors.at("v_new").bytes();
    return {.bytes = read + read / bytesOf(spec[key::dtype]) * bytesOf(spec[key::kvDType])};
  }
};

} // namespace

const Operation &cache_write::operation() { return instanceOf<CacheWrite>(); }

} // namespace lanewise::harness
