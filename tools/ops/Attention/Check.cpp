#include "tools/ops/Attention/Check.h"

#include "templates/Attention/Spec.h"
#include "tools/reference/Faults.h"
#include "tools/reference/RowChecker.h"

namespace lanewise::reference {

using ops::attention::keyBlock;
using ops::attention::queryBlock;

Dims listedKeys(const Call &call, const Row &row) {
  const View &lists = call.tensors.at("indices");
  Row owner = row;
  owner.q /= call.spec[queryBlock].value_or(1);
  owner.h =
      lists.shape[call.spec[key::layout] == Layout::Bshd ? 2 : 1] == 1 ? 0 : call.kvHeadOf(row);
  const std::byte *list = call.token(lists, owner);
  const auto [first, last] = builtInRange(call.spec, row);
  const int64_t block = call.spec[keyBlock].value_or(1);
  Dims keys;
  for (int64_t i = 0; i < lists.shape.back(); ++i) {
    const int64_t begin = block * loadInteger(lists.dtype, list + i * bytesOf(lists.dtype));
    for (int64_t kv = std::max(begin, first); kv < std::min(begin + block, last); ++kv)
      keys.push_back(kv);
  }
  return keys;
}

Sequence sequenceOf(const Call &call, const Row &row) {
  if (!call.spec[keyBlock])
    return {call, row};
  Sequence sequence(call.spec);
  for (int64_t kv : listedKeys(call, row))
    sequence.add(call, row, kv);
  return sequence;
}

std::tuple<int64_t, int64_t, int64_t> groupOf(const Call &call, const Row &row) {
  return {row.b, call.kvHeadOf(row), call.spec[keyBlock] ? row.q : 0};
}

double rowCostOf(const Call &) { return 1; }

CheckReport check(const Call &call, const CheckOptions &options) {
  return RowChecker(call).run(options);
}

} // namespace lanewise::reference
