// The forms in which `lanewise plan` prints.
#pragma once

#include "tools/ops/SparseMla/PlanAscend.h"

namespace lanewise::cli {

std::string planTable(const std::string &origin, const harness::PlanWork &work,
                      const harness::Plan &plan);

std::string planJson(const harness::PlanWork &work, const harness::Plan &plan);

/// All the words in decimal, a record to a line.
std::string ascendText(const harness::AscendPlan &plan);

} // namespace lanewise::cli
