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
Formula hasVectors(StringRef tensor, int rank, Type element, int run) {
  const int bytes = tile::bytesOf(element);
  const int width = std::min(run, vectorBytes / bytes);
  Formula all = llvm::formatv("{0}.stride[{1}] == 1 && {0}.address % {2} == 0", tensor, rank - 1,
                              width * bytes);
  for (int axis = 0; axis < rank - 1; ++axis)
    all += llvm::formatv(" && {0}.stride[{1}] % {2} == 0", tensor, axis, width);
  return all;
}

/// No stride is negative, so a bound on their sum bounds each.
Formula hasNarrowStrides() {
  constexpr auto ranks = std::to_array<std::pair<StringLiteral, int>>({{"x", 4},
                                                                       {"dt", 4},
                                                                       {"z", 4},
                                                                       {"out", 4},
                                                                       {"B", 3},
                                                                       {"C", 3},
                                                                       {"A", 2},
                                                                       {"D", 2},
                                                                       {"dt_bias", 2}});
  std::vector<Formula> strides;
  for (auto [tensor, rank] : ranks)
    for (int axis = 0; axis < rank; ++axis)
      strides.push_back(llvm::formatv("{0}.stride[{1}]", tensor, axis));
  return llvm::formatv("{0} < {1}", llvm::join(strides, " + "), (1U << 31) / sizeof(float));
}

} // namespace

int stateRun(lw::StateUpdateOp op) { return vectorBytes / tile::bytesOf(op.getStateDtype()); }

Formula StatePromises::guard(lw::StateUpdateOp op) const {
  std::vector<Formula> terms;
  if (perHead)
    terms.emplace_back("A.stride[1] + A.stride[2] + dt.stride[3] + dt_bias.stride[1] == 0");
  if (aligned) {
    if (op.getDim() > 1)
      terms.push_back("state.stride[2] == " + std::to_string(op.getDstate()));
    terms.push_back(hasNarrowStrides());
    terms.push_back(hasVectors("B", 4, op.typeOfB(), stateRun(op)));
    terms.push_back(hasVectors("C", 4, op.typeOfC(), stateRun(op)));
    if (!perHead)
      terms.push_back(hasVectors("A", 3, op.getADtype(), stateRun(op)));
  }
  if (regular)
    terms.emplace_back("!cu_seqlens.given && !num_accepted_tokens.given");
  if (unbuffered)
    terms.emplace_back("!intermediate_states_buffer.given");
  return terms.empty() ? "1" : llvm::join(terms, " && ");
}

ArrayRef<std::pair<StringRef, int StateSchedule::*>> StateSchedule::fields() {
  using S = StateSchedule;
  static const std::vector<std::pair<StringRef, int S::*>> table = {
      {"threads", &S::threads}, {"lanes", &S::lanes},   {"rows", &S::rows},
      {"passes", &S::passes},   {"unroll", &S::unroll}, {"stages", &S::stages}};
  return table;
}

StateSchedule StateSchedule::from(DictionaryAttr attr) {
  StateSchedule schedule;
  schedule.name = attr.getAs<StringAttr>("name").str();
  schedule.algorithm = attr.getAs<lw::AlgorithmAttr>("algorithm").getValue();
  schedule.suits = attr.getAs<StringAttr>("suits").str();
  for (auto [key, promise] : promiseNames)
    schedule.promises.*promise = attr.contains(key);
  for (auto [key, field] : fields())
    schedule.*field = static_cast<int>(attr.getAs<IntegerAttr>(key).getInt());
  return schedule;
}

DictionaryAttr StateSchedule::toAttribute(Builder &b) const {
  SmallVector<NamedAttribute> entries = {
      {"name", b.getStringAttr(name)},
      {"algorithm", lw::AlgorithmAttr::get(b.getContext(), algorithm)},
      {"suits", b.getStringAttr(suits)}};
  for (auto [key, promise] : promiseNames)
    if (promises.*promise)
      entries.emplace_back(key, b.getUnitAttr());
  for (auto [key, field] : fields())
    entries.emplace_back(key, b.getI32IntegerAttr(this->*field));
  return b.getDictionaryAttr(entries);
}

std::string StateSchedule::describe() const {
  std::string text = lw::stringifyAlgorithm(algorithm).str();
  for (auto [key, field] : fields())
    if (this->*field > 1)
      text += llvm::formatv(", {0} {1}", key, this->*field);
  return text;
}

} // namespace lanewise
