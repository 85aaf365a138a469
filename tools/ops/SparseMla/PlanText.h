// The forms in which `lanewise plan` writes a sparse MLA's plan.
#pragma once

#include "tools/harness/Operation.h"
#include "tools/ops/SparseMla/Plan.h"

namespace lanewise::harness {

/// A sparse MLA or its planner: the same arguments give both the same plan.
class PlannedOperation : public Operation {
public:
  Names planInputs() const final { return planTensorNames(); }
  std::string plan(const Spec &spec, const Tensors &tensors, const Scalars &scalars,
                   const PlanOptions &options) const final;
};

} // namespace lanewise::harness
