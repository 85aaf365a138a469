#include "tools/ops/Attention/Check.h"

#include "tools/reference/Faults.h"
#include "tools/reference/RowChecker.h"

namespace lanewise::reference {

bool checkIndices(const Call &call, CheckReport &report) {
  auto liveKeys = [&](int64_t b) {
    const Row &row = call.sequence(b);
    return std::pair(call.firstLiveKey(b), row.qLen == 0 ? 0 : row.kvLen);
  };
  const bool badLength = noteFault(report, findBadLength(call));
  return !noteFault(report, findBadOffset(call)) &&
         !noteFault(report, findBadPage(call, liveKeys)) && !badLength;
}

Sequence sequenceOf(const Call &call, const Row &row) { return {call, row}; }
std::pair<int64_t, int64_t> groupOf(const Call &call, const Row &row) {
  return {row.b, call.kvHeadOf(row)};
}
double rowCostOf(const Call &) { return 1; }

CheckReport check(const Call &call, const CheckOptions &options) {
  return RowChecker(call).run(options);
}

} // namespace lanewise::reference
