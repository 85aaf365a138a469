#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/ops/Scan/Recurrence.h"
#include "tools/reference/Compare.h"

#include "runtime/Error.h"

#include <cmath>

namespace lanewise::harness {
namespace {

namespace own = ops::scan;
using reference::ScanCall;

struct ScanHeads {
  int64_t heads, groups;
};

bool isBackward(const Spec &spec) { return spec.op == &ops::scan_backward::form; }

/// The inputs that have gradients, but for those that mods read.
Names differentiable(const Spec &spec) {
  Names names = {"v", "q", "k"};
  if (spec[own::decay] != own::Decay::None)
    names.emplace_back("g");
  if (own::takesZ(spec))
    names.emplace_back("z");
  return names;
}

/// Without a mod to bring them into range, the gates decay slowly and the steps are from 0 to 1.
void addGates(const Spec &spec, Dims shape, uint64_t seed, Tensors &tensors) {
  const auto add = [&](const char *name, DType dtype, bool modded, double bound) {
    const RandomStream random(seed, name);
    addTensor(tensors, name, dtype, shape).generate([&](const Dims &, int64_t place) {
      return modded ? random.normal(place) : bound * random.uniform(place);
    });
  };
  add("beta", spec[own::betaDType], !spec[own::stepMod].empty(), 1);
  if (spec[own::decay] == own::Decay::Channel)
    shape.push_back(spec[own::headDim]);
  if (spec[own::decay] != own::Decay::None)
    add("g", spec[own::gDType], !spec[own::gateMod].empty(), -1.0 / 8);
}

class Scan : public Operation {
public:
  std::string sampleKeys() const override {
    return R"("dtype": "bf16", "head_dim": 128, "decay": "head", "update": "delta",
      "example": {"batch": 1, "heads": 2, "q_len": 200})";
  }

  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names{.required = differentiable(spec),
                        .optional = {"beta", "cu_seqlens", "initial_state"}};
    if (isBackward(spec)) {
      for (const Names &inputs :
           {names.required, Names{"beta", "initial_state"}, learntTensors(spec)})
        for (const std::string &name : inputs)
          names.outputs.push_back("d_" + name);
      names.required.emplace_back("d_out");
      names.optional.emplace_back("d_final_state");
    } else {
      names.optional.insert(names.optional.end(), {"state_batch_indices", "dst_state_batch_indices",
                                                   "num_accepted_tokens"});
      names.outputs = {"out", "final_state"};
    }
    for (const auto &entry : spec.aux)
      names.required.push_back(entry.first);
    return names;
  }

  Names moreSizes() const override { return {"q_lens"}; }

  std::any ownShape(const Sizes &sizes, const Scalars &) const override {
    return ScanHeads{sizes.get("heads", 4, "groups"), sizes.get("groups", 4, "heads")};
  }

  /// Keys have about unit length. With `qLens`, the batch is packed.
  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    const auto [heads, groups] = shape.own.has_value() ? std::any_cast<ScanHeads>(shape.own)
                                                       : ScanHeads{shape.qHeads, shape.kvHeads};
    if (groups == 0 || heads % groups != 0)
      throw badInput("heads must be a multiple of groups, which must be positive");
    requireLengths("q_lens", shape.qLens, shape.batch);
    Tensors tensors;
    int64_t batch = shape.batch, tokens = shape.qLen;
    if (!shape.qLens.empty()) {
      addIndices(tensors, "cu_seqlens", offsetsOf(shape.qLens));
      batch = 1, tokens = offsetsOf(shape.qLens).back() + shape.spareTokens;
    }
    const int64_t keyDim = spec[own::headDim], valueDim = spec[key::vHeadDim];
    const auto add = [&](const char *name, DType dtype, const Dims &sizes, double deviation = 1) {
      fillNormal(addTensor(tensors, name, dtype, sizes), seed, name, deviation);
    };
    const Dims values = {batch, tokens, heads, valueDim};
    add("q", spec[key::dtype], {batch, tokens, groups, keyDim});
    add("k", spec[key::dtype], {batch, tokens, groups, keyDim},
        spec[own::qkL2norm] ? 1 : 1 / std::sqrt(keyDim));
    add("v", spec[key::dtype], values);
    addGates(spec, {batch, tokens, heads}, seed, tensors);
    if (own::takesZ(spec))
      add("z", spec[key::dtype], values);
    add("initial_state", spec[own::stateDType], stateShape(spec, shape.batch, heads), 0.5);
    if (isBackward(spec)) {
      add("d_out", spec[key::dtype], values);
      add("d_final_state", spec[own::stateDType], stateShape(spec, shape.batch, heads), 0.25);
    }
    addAux(spec, seed, tensors,
           [&] { return auxReach(ScanCall(spec, viewsOf(tensors), scalars)); });
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    const Dims values = shapeOf(tensors, "v", 4);
    if (!isBackward(spec)) {
      addTensor(tensors, "out", spec[key::dtype], values);
      int64_t slots =
          tensors.contains("cu_seqlens") ? shapeOf(tensors, "cu_seqlens", 1)[0] - 1 : values[0];
      if (tensors.contains("initial_state"))
        slots = shapeOf(tensors, "initial_state", 4)[0];
      addTensor(tensors, "final_state", spec[own::stateDType], stateShape(spec, slots, values[2]));
      return;
    }
    for (const std::string &name : arguments(spec).outputs)
      if (const auto input = tensors.find(name.substr(2)); input != tensors.end())
        addTensor(tensors, name, spec.aux.contains(input->first) ? DType::F32 : input->second.dtype,
                  input->second.shape);
  }

  reference::CheckReport check(const Spec &spec, const Tensors &before, const Tensors &after,
                               const Scalars &scalars,
                               const reference::CheckOptions &) const override {
    const ScanCall call(spec, viewsOf(before), scalars);
    const Dims &shape = before.at("v").shape;
    reference::CheckReport report{.rows = shape[0] * shape[1] * shape[2],
                                  .inputFaults = call.faults};
    if (!call.specified)
      return report;
    report.rowsChecked = report.rows;
    const Names names = outputNames(spec, after);
    const DType dtype = spec[key::dtype];
    reference::ScanResults exact = runScan(call, names, reference::Rounder());
    const reference::ScanResults plain = runScan(call, names, reference::Rounder(dtype));
    reference::noteFault(report, exact.strayLoad);
    for (const std::string &name : names) {
      // A chunk's float32 sums are longer than a token's. A gradient that the decay has all but
      // erased is held to the rounding of the terms that it has not, such as the keys' gradients.
      constexpr double sumRoundings = 16;
      const bool ofGate =
          name == "d_g" || name == "d_initial_state" || exact.spreads.contains(name);
      const double size = std::max({largestOf(exact.outputs.at(name)), exact.spreads[name],
                                    ofGate ? largestOf(exact.outputs.at("d_k")) : 0});
      const double floor = std::max(sumRoundings * reference::epsilonOf(DType::F32) * size,
                                    2 * reference::epsilonOf(dtype) * exact.spreads[name]);
      compareWhole(name, after.at(name), exact.outputs.at(name), plain.outputs.at(name), floor,
                   report);
    }
    return report;
  }

  /// The recurrence's own FLOP, which chunks trade for more on tensor cores.
  reference::Work work(const Spec &spec, const Tensors &tensors, const Scalars &) const override {
    const HostTensor &v = tensors.at("v");
    const double products = spec[own::update] == own::Update::Delta ? 3 : 2;
    return {2 * products * (isBackward(spec) ? 3 : 1) * double(v.count()) * spec[own::headDim],
            bytesIn(tensors)};
  }

private:
  static Dims stateShape(const Spec &spec, int64_t slots, int64_t heads) {
    const int64_t keyDim = spec[own::headDim], valueDim = spec[key::vHeadDim];
    return spec[own::stateVFirst] ? Dims{slots, heads, valueDim, keyDim}
                                  : Dims{slots, heads, keyDim, valueDim};
  }
};

} // namespace

const Operation &scan::operation() { return instanceOf<Scan>(); }
const Operation &scan_backward::operation() { return instanceOf<Scan>(); }

} // namespace lanewise::harness
