#include "templates/StateUpdate/Schedule.h"

#include "templates/Kit/Ir/Vectors.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr auto promiseNames = std::to_array<std::pair<StringLiteral, bool StatePromises::*>>(
    {{"per_head", &StatePromises::perHead},
     {"aligned", &StatePromises::aligned},
     {"regular", &StatePromises::regular},
     {"unbuffered", &StatePromises::unbuffered}});

/// Whether every run of `run` columns in the tensor can be read as vectors.
Condition hasVectors(const std::string &tensor, int rank, Type element, int run) {
  const int bytes = tile::bytesOf(element);
  const int width = std::min(run, vectorBytes / bytes);
  Condition all = Count::stride(tensor, rank - 1) == 1 &&
                  Count::address(tensor).isMultipleOf(int64_t{width} * bytes);
  for (int axis = 0; axis < rank - 1; ++axis)
    all = all && Count::stride(tensor, axis).isMultipleOf(width);
  return all;
}

/// No stride is negative, so a bound on their sum bounds each.
Condition hasNarrowStrides() {
  Count sum = 0;
  const auto add = [&](int rank, std::initializer_list<const char *> tensors) {
    for (const char *tensor : tensors)
      for (int axis = 0; axis < rank; ++axis)
        sum = sum + Count::stride(tensor, axis);
  };
  add(4, {"x", "dt", "z", "out"});
  add(3, {"B", "C"});
  add(2, {"A", "D", "dt_bias"});
  return sum < (int64_t{1} << 31) / int64_t{sizeof(float)};
}

} // namespace

int stateRun(lw::StateUpdateOp op) { return vectorBytes / tile::bytesOf(op.getStateDtype()); }

Guard StatePromises::guard(lw::StateUpdateOp op) const {
  const auto stride = Count::stride;
  Guard guard;
  if (perHead)
    guard.require(stride("A", 1) + stride("A", 2) + stride("dt", 3) + stride("dt_bias", 1) == 0,
                  "A, dt and dt_bias have one value a head");
  if (aligned) {
    if (op.getDim() > 1)
      guard.require(stride("state", 2) == op.getDstate(), "");
    guard.require(hasNarrowStrides() && hasVectors("B", 4, op.typeOfB(), stateRun(op)) &&
                      hasVectors("C", 4, op.typeOfC(), stateRun(op)),
                  "rows are dense and aligned");
    if (!perHead)
      guard.require(hasVectors("A", 3, op.getADtype(), stateRun(op)), "");
  }
  if (regular)
    guard.require(!Condition::given("cu_seqlens") && !Condition::given("num_accepted_tokens"),
                  "no cu_seqlens or num_accepted_tokens");
  if (unbuffered)
    guard.require(!Condition::given("intermediate_states_buffer"), "no intermediate states");
  return guard;
}

ArrayRef<Field<StateSchedule>> StateSchedule::fields() {
  using S = StateSchedule;
  static const std::vector<Field<S>> table = {{"threads", &S::threads}, {"lanes", &S::lanes},
                                              {"rows", &S::rows},       {"passes", &S::passes},
                                              {"unroll", &S::unroll},   {"stages", &S::stages}};
  return table;
}

void StateSchedule::write(Builder &b, NamedAttrList &entries) const {
  entries.set("algorithm", lw::AlgorithmAttr::get(b.getContext(), algorithm));
  for (auto [key, promise] : promiseNames)
    if (promises.*promise)
      entries.set(key, b.getUnitAttr());
}

void StateSchedule::read(DictionaryAttr attr) {
  algorithm = attr.getAs<lw::AlgorithmAttr>("algorithm").getValue();
  for (auto [key, promise] : promiseNames)
    promises.*promise = attr.contains(key);
}

std::string StateSchedule::describe() const {
  std::string text = lw::stringifyAlgorithm(algorithm).str();
  for (auto [key, field] : fields())
    if (this->*field > 1)
      text += llvm::formatv(", {0} {1}", key, this->*field);
  return text;
}

} // namespace lanewise
