#include "tools/ops/Attention/Check.h"

#include "tools/reference/Faults.h"
#include "tools/reference/RowChecker.h"

namespace lanewise::reference {

Sequence sequenceOf(const Call &call, const Row &row) { return {call, row}; }
std::pair<int64_t, int64_t> groupOf(const Call &call, const Row &row) {
  return {row.b, call.kvHeadOf(row)};
}
double rowCostOf(const Call &) { return 1; }

CheckReport check(const Call &call, const CheckOptions &options) {
  return RowChecker(call).run(options);
}

} // namespace lanewise::reference
