// Random calls for the tests of a sparse MLA's planner.
#pragma once

#include "tests/numeric/Numeric.h"
#include "tools/ops/SparseMla/Plan.h"

namespace lanewise::numeric {

/// Members of a spec's JSON object. Between them they have every pair of layouts and every mode.
const std::vector<std::string> &planKeySets();

/// The planner's call for a random sparse MLA of up to `mostHeads` heads.
harness::PlanCall randomPlanCall(const std::string &keys, int64_t mostHeads, uint64_t seed);

} // namespace lanewise::numeric
