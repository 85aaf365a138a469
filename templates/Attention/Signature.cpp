#include "dialects/Lw/Masks.h"
#include "templates/Attention/Op.h"
#include "templates/Kit/Signature/Attention.h"
#include "templates/Kit/Signature/Sequences.h"

namespace lanewise::rules {
namespace {

Tensor addMaskTiles(const Sequences &queries, const Tensor &keys, llvm::StringRef name,
                    bool written) {
  const Tensor table(queries.signature, {name.str(), DType::U8, 4, /*optional=*/true, written});
  const auto cellsOf = [&](const Tensor &rows) {
    const std::string size = std::to_string(lw::cellSize);
    return Size{"ceildiv(" + rows.size(queries.lengthAxis) + ", " + size + ")",
                rows.param.name + "'s length over " + size + ", rounded up,"};
  };
  table.requireSize(0, queries.batch());
  table.requireSize(1, queries.heads());
  table.requireSize(2, cellsOf(queries.leader));
  table.requireSize(3, cellsOf(keys));
  table.requireForwardStrides();
  return table;
}

Tensor addMaskPlan(Signature &signature, llvm::StringRef name, bool written) {
  const Tensor plan(signature, {name.str(), DType::U8, 1, /*optional=*/true, written});
  plan.requireUnitLastStride();
  plan.require(plan.address() + " % 16 == 0", "must start at a multiple of 16 bytes");
  return plan;
}

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::AttentionOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  const DType dtype = dtypeOf(getDtype());
  const CacheFormat format = CacheFormat::of(*this);
  const rules::Sequences queries(signature, target, getLayout(), {"q", dtype}, format.kWidth);

  const KvCache cache = addKeys(queries, format);
  const Tensor out =
      queries.addRows({.name = "out", .dtype = dtype, .written = true}, format.vWidth);
  out.requireSize(queries.headAxis, queries.heads());
  for (const Tensor *rows : {&queries.leader, &cache.k, &cache.v, &out})
    rows->requireTmaStrides(target);
  queries.addLse({.name = "lse", .optional = true, .written = true});
  addSinks(queries);
  if (lw::takesMaskTiles(*this)) {
    const Tensor kept = addMaskTiles(queries, cache.k, lw::maskTiles, /*written=*/false);
    addMaskTiles(queries, cache.k, lw::maskTilesOut, /*written=*/true)
        .require("!" + kept.given(), "must not be given with " + kept.param.name);
  }

  if (lw::takesMaskPlan(*this)) {
    const Tensor kept = addMaskPlan(signature, lw::maskPlan, /*written=*/false);
    addMaskPlan(signature, lw::maskPlanOut, /*written=*/true)
        .require("!" + kept.given(), "must not be given with " + kept.param.name);
  }
  addLengthHints(signature);
  addInteger(signature, "partition_size", lw::maxExtent, lw::partitionStep);
  if (getDropout())
    signature.checks.push_back(
        {"partition_size", "partition_size.value == 0", "must be 0 with dropout"});
  requireSettings(signature, *this);
}

} // namespace lanewise
