#include "tools/harness/Batch.h"
#include "tools/ops/StateUpdate/Check.h"
#include "tools/ops/StateUpdate/Inputs.h"

namespace lanewise::harness {
namespace {

class StateUpdate : public Operation {
public:
  std::string sampleKeys() const override {
    return R"("dtype": "bf16", "dim": 64, "dstate": 128, "dt_softplus": true)";
  }

  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names{.required = {"x", "state", "dt", "A", "B", "C"},
                        .optional = {"z", "D", "dt_bias", "state_batch_indices",
                                     "dst_state_batch_indices", "cu_seqlens", "num_accepted_tokens",
                                     "intermediate_states_buffer", "intermediate_state_indices",
                                     "rand_seed"},
                        .outputs = {"out", "state", "state_scale", "intermediate_states_buffer",
                                    "intermediate_state_scales"},
                        .scalars = {"pad_slot_id", "disable_state_update", "cache_steps"}};
    if (spec[ssm::stateDType] == DType::I16) {
      names.required.emplace_back("state_scale");
      names.optional.emplace_back("intermediate_state_scales");
    }
    for (const auto &entry : spec.aux)
      names.required.push_back(entry.first);
    return names;
  }

  Names moreSizes() const override { return {"seq_lens", "per_head", "rand_seed"}; }

  std::any ownShape(const Sizes &sizes, const Scalars &scalars) const override {
    StateShape shape;
    shape.heads = sizes.get("heads", shape.heads, "groups");
    shape.groups = sizes.get("groups", shape.groups);
    shape.intermediates = reference::integerOf(scalars, "cache_steps", 0) > 0;
    if (sizes.lists.contains("seq_lens"))
      shape.lengths = sizes.lists.at("seq_lens");
    if (sizes.numbers.contains("per_head"))
      shape.dtPerHead = shape.aPerHead = sizes.numbers.at("per_head") != 0;
    if (sizes.numbers.contains("rand_seed"))
      shape.randSeed = sizes.numbers.at("rand_seed");
    return shape;
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                       uint64_t seed) const override {
    Tensors tensors = randomStateInputs(spec, shape, scalars, seed);
    addAux(spec, seed, tensors,
           [&] { return auxReach(reference::StateCall(spec, viewsOf(tensors), scalars)); });
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    addTensor(tensors, "out", spec[key::dtype], tensors.at("x").shape);
  }

  reference::CheckReport check(const Spec &spec, const Tensors &before, const Tensors &after,
                               const Scalars &scalars,
                               const reference::CheckOptions &) const override {
    return reference::checkStateUpdate(spec, viewsOf(before), viewsOf(after), scalars);
  }

  reference::Work work(const Spec &spec, const Tensors &tensors,
                       const Scalars &scalars) const override {
    return reference::measureWork(reference::StateCall(spec, viewsOf(tensors), scalars));
  }

  bool repeatable() const override { return false; }
};

} // namespace

const Operation &state_update::operation() { return instanceOf<StateUpdate>(); }

} // namespace lanewise::harness
