#include "templates/Kit/Signature/Coverage.h"
#include "templates/Kit/Signature/Rules.h"
#include "templates/StateUpdate/Op.h"
#include "templates/StateUpdate/Slots.h"

#include "llvm/Support/FormatVariadic.h"

namespace lanewise::rules {
namespace {

using std::to_string;

/// The axes of a kind of tensor.
struct Form {
  const char *text; ///< For errors, since an axis's number depends on those that were left out.
  std::vector<Size> sizes; ///< One without a value is free.
  std::vector<std::vector<int>> lackedAxes;
};

TensorParam optionalInput(const char *name, DType dtype) {
  return {.name = name, .dtype = dtype, .optional = true};
}

TensorParam optionalOutput(const char *name, DType dtype) {
  return {.name = name, .dtype = dtype, .optional = true, .written = true};
}

class StateRules {
public:
  StateRules(Signature &signature, lw::StateUpdateOp op, const Target &target)
      : signature(signature), op(op), target(target), stateType(dtypeOf(op.getStateDtype())),
        dim(stated("dim", op.getDim())), dstate(stated("dstate", op.getDstate())),
        tokens(stated("tokens", op.getTokens())) {}

  /// The first check that fails gives the error, so excluded types come before shapes.
  void addAll() {
    excludeCombinations();
    addState();
    addTokens();
    addWeights();
    addSlots();
    addIntermediates();
    addScalars();
    excludeUnclearDestinations();
  }

private:
  Tensor add(TensorParam param, const Form &form) {
    param.rank = static_cast<int>(form.sizes.size());
    param.lackedAxes = form.lackedAxes;
    Tensor tensor(signature, std::move(param));
    for (const auto [axis, wanted] : llvm::enumerate(form.sizes))
      if (!wanted.value.empty())
        tensor.require(tensor.size(static_cast<int>(axis)) + " == " + wanted.value,
                       "must have " + wanted.name + " in its shape " + form.text);
    tensor.requireForwardStrides();
    return tensor;
  }

  Tensor addIndices(const char *name, const Form &form) {
    return add({.name = name, .dtype = DType::I32, .optional = true, .mayBeI64 = true}, form);
  }

  void exclude(const char *subject, const Formula &when, const std::string &message) {
    signature.checks.push_back({subject, "!(" + when + ")", message});
  }

  void excludeCombinations() {
    const std::string state = "the state is " + std::string(nameOf(stateType));
    exclude("rand_seed",
            "rand_seed.given && (state_scale.given || intermediate_state_scales.given)",
            "excludes 'state_scale' and 'intermediate_state_scales': a scaled state has no "
            "stochastic rounding");
    if (stateType != DType::F16)
      exclude("rand_seed", "rand_seed.given",
              "needs an f16 state for stochastic rounding, but " + state);
    if (stateType == DType::I16) {
      exclude("state_scale", "!state_scale.given", "is missing: an i16 state needs it");
      exclude("intermediate_state_scales",
              "intermediate_states_buffer.given && !intermediate_state_scales.given",
              "is missing: an i16 'intermediate_states_buffer' needs it");
    } else {
      for (const char *name : {"state_scale", "intermediate_state_scales"})
        exclude(name, std::string(name) + ".given", "needs an i16 state, but " + state);
    }
    exclude("intermediate_state_scales",
            "intermediate_state_scales.given && !intermediate_states_buffer.given",
            "is given, so 'intermediate_states_buffer' must be too");
  }

  void addState() {
    const Tensor state = add({.name = "state", .dtype = stateType, .written = true},
                             {"(slots, [heads,] dim, dstate)", {{}, {}, dim, dstate}, {{1}}});
    state.requireBoundedSizes();
    state.requireRows(dstate, target);
    add(optionalOutput("state_scale", DType::F32),
        {"(slots, [heads,] dim[, 1])",
         {state.sizeAs(0, "slot count"), heads, dim, {"1", "a last size of 1"}},
         {{3}, {1, 3}}});
    add(optionalInput("rand_seed", DType::I64), {"(1)", {{"1", "exactly one int64"}}, {{0}}});
  }

  void requireFewChannels(const Tensor &subject, const Formula &count,
                          const std::string &name) const {
    // The first product saturates, so that the second cannot wrap.
    subject.require(llvm::formatv("min(({0}) * {1}, {3}) * {2} < {3}", count, heads.value,
                                  dim.value, lw::maxChannels),
                    "is too large: " + name + " * heads * dim must be below 2^31");
  }

  void addTokens() {
    const DType dtype = dtypeOf(op.getDtype());
    const Size batch{"x.size[0]", "x's batch size"};
    const Size steps{"(cu_seqlens.given ? 1 : " + tokens.value + ")",
                     "a T of " + tokens.name + ", or of 1 with cu_seqlens,"};
    const Form channels{"(batch, [T,] [heads,] dim)", {batch, steps, heads, dim}, {{1}, {1, 2}}};
    const Tensor x = add({"x", dtype}, channels);
    x.requireBoundedSizes();
    requireFewChannels(x, batch.value, "batch");
    add({"dt", dtypeOf(op.getWeightDtype())}, channels);
    add(optionalInput("z", dtypeOf(op.typeOfZ())), channels);
    add({.name = "out", .dtype = dtype, .written = true}, channels);

    const Size groups{"B.size[2]", "B's group count"};
    const Form columns{
        "(batch, [T,] [groups,] dstate)", {batch, steps, groups, dstate}, {{1}, {1, 2}}};
    const Tensor b = add({"B", dtypeOf(op.typeOfB())}, columns);
    b.requireBoundedSizes();
    b.require(groups.value + " > 0 && " + heads.value + " % " + groups.value + " == 0",
              "must have a group count that divides state's head count");
    add({"C", dtypeOf(op.typeOfC())}, columns);

    const Tensor starts = addIndices("cu_seqlens", {"(rows + 1)", {Size{}}, {}});
    const std::string most = to_string(lw::maxExtent);
    starts.require(starts.size(0) + " > 0 && " + rows + " <= " + most,
                   "must have rows + 1 entries, for 0 to " + most + " rows");
    requireFewChannels(starts, rows, "rows");
  }

  void addWeights() {
    add({"A", dtypeOf(op.getADtype())}, {"([heads,] dim, dstate)", {heads, dim, dstate}, {{0}}});
    const Form channels{"([heads,] dim)", {heads, dim}, {{0}}};
    add(optionalInput("D", dtypeOf(op.typeOfD())), channels);
    add(optionalInput("dt_bias", dtypeOf(op.typeOfDtBias())), channels);
  }

  /// A server keeps these at its largest batch size, so they may have entries to spare.
  Tensor addRowIndices(const char *name, const Form &form) {
    const Tensor indices = addIndices(name, form);
    indices.require(indices.size(0) + " >= " + rows,
                    std::string("must have x's batch size or more rows, or with cu_seqlens as many "
                                "as that delimits, in its shape ") +
                        form.text);
    indices.requireBoundedSizes();
    return indices;
  }

  void addSlots() {
    exclude("num_accepted_tokens",
            "num_accepted_tokens.given && (state_batch_indices.rank != 2 || "
            "dst_state_batch_indices.rank == 1)",
            "needs 2-D indices: 'state_batch_indices', and 'dst_state_batch_indices' if it is "
            "given, must be (rows, columns)");
    exclude("state", "!state_batch_indices.given && state.size[0] < " + rows,
            "must have a slot for each row when there is no 'state_batch_indices'");
    const auto addTable = [&](const char *name) {
      const Tensor table = addRowIndices(name, {"(rows[, columns])", {{}, {}}, {{1}}});
      table.require(table.size(1) + " > 0", "must have at least one column");
      return table;
    };
    addTable("state_batch_indices");
    const Tensor destinations = addTable("dst_state_batch_indices");
    destinations.require(
        "!num_accepted_tokens.given || " + destinations.size(1) + " >= " + tokens.value,
        "must have a destination for each token with 'num_accepted_tokens': at least " +
            tokens.name + " columns");
    for (const char *name : {"num_accepted_tokens", "intermediate_state_indices"})
      addRowIndices(name, {"(rows)", {Size{}}, {}});
  }

  /// For these calls FlashInfer's CUDA kernel writes other slots than its reference does, so a
  /// caller may mean either. Columns with a stride of 0 leave no choice.
  void excludeUnclearDestinations() {
    if (op.getTokens() > 1)
      exclude("dst_state_batch_indices",
              "!num_accepted_tokens.given && dst_state_batch_indices.stride[1] != 0",
              "has several columns, so 'num_accepted_tokens' must be given, to store the state "
              "after each token; to store only the last, give one column");
    const Formula unnamed = "!dst_state_batch_indices.given && !disable_state_update.value";
    exclude("num_accepted_tokens",
            unnamed + " && num_accepted_tokens.given && state_batch_indices.stride[1] != 0",
            "needs 'dst_state_batch_indices', which may be 'state_batch_indices' itself, to say "
            "where the state after each token goes");
    exclude("intermediate_states_buffer", unnamed + " && intermediate_states_buffer.given",
            "needs 'disable_state_update', to write only the buffer, or "
            "'dst_state_batch_indices', to write those slots of 'state' too");
  }

  void addIntermediates() {
    const Tensor buffer =
        add(optionalOutput("intermediate_states_buffer", stateType),
            {"(rows, cache_steps, heads, dim, dstate)", {{}, {}, heads, dim, dstate}, {}});
    buffer.require(buffer.size(1) + " >= " + tokens.value,
                   "must have cache_steps of at least " + tokens.name + " on axis 1");
    buffer.requireBoundedSizes();
    buffer.requireRows(dstate, target);
    add(optionalOutput("intermediate_state_scales", DType::F32),
        {"(rows, cache_steps, heads, dim)",
         {buffer.sizeAs(0, "row count"), buffer.sizeAs(1, "cache_steps"), heads, dim},
         {}});
  }

  void addScalars() {
    signature.scalars.push_back({"pad_slot_id", int64_t{-1}});
    addInteger(signature, "disable_state_update", 1);
    addInteger(signature, "cache_steps", lw::maxExtent);
    exclude("cache_steps", "cache_steps.value > 0 && cache_steps.value < " + tokens.value,
            "must be at least " + tokens.name + ", or 0");
  }

  Signature &signature;
  lw::StateUpdateOp op;
  const Target &target;
  const DType stateType;
  const Size dim, dstate, tokens;
  const Size heads{"state.size[1]", "state's head count"};
  const Formula rows = requestCount();
};

Survey surveyOf(lw::StateUpdateOp op) {
  const Formula rows = requestCount();
  const Formula heads = sizeOf("x", 2), channels = sizeOf("x", 3);
  return {{{"dt_mod", &op.getStep()}, {"gate_mod", &op.getGate()}},
          op.getMods()->names,
          allPositive({rows, sizeOf("x", 0), heads}),
          {{{lastOf(rows), lastOf(sizeOf("x", 1)), lastOf(heads), lastOf(channels)}},
           {{"0", "0", "0", "0"}}}};
}

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::StateUpdateOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  StateRules(signature, *this, target).addAll();
  requireCoverage(signature, surveyOf(*this));
}

} // namespace lanewise
