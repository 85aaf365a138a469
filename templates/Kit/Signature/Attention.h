// The rules that attention has in both directions.
#pragma once

#include "templates/Kit/Signature/Coverage.h"
#include "templates/Kit/Signature/Sequences.h"

namespace lanewise::rules {

/// Declares `k` and `v` as `addKvCache` does, for heads that are grouped.
KvCache addKeys(const Sequences &queries, const CacheFormat &format);
void addLengthHints(Signature &signature);
/// Declares `dropout_seed`, unless `rate` is null.
void addDropout(Signature &signature, mlir::Attribute rate);
Survey surveyOf(lw::Attends op);

template <typename Op> void requireSettings(Signature &signature, Op op) {
  addDropout(signature, op.getDropoutAttr());
  requireScale(signature, op.getScale());
  requireWindowSide(signature, op.getWindowLeftAttr());
  requireWindowSide(signature, op.getWindowRightAttr());
  requireCoverage(signature, surveyOf(op));
}

} // namespace lanewise::rules
