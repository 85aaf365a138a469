#include "dialects/Lw/Masks.h"
#include "templates/Attention/Op.h"
#include "templates/Kit/Signature/Coverage.h"
#include "templates/Kit/Signature/Sequences.h"

namespace lanewise::rules {
namespace {

void addLse(const Sequences &queries) {
  const int rank = queries.rank - 1;
  const Tensor lse(queries.signature,
                   {"lse", DType::F32, rank, /*optional=*/true, /*written=*/true});
  if (!queries.packed())
    lse.requireSize(0, queries.batch());
  lse.requireSize(rank - 2, queries.heads());
  lse.requireSize(rank - 1, queries.length());
  lse.requireForwardStrides();
}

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

Survey surveyOf(lw::AttentionOp op) {
  Survey survey{{{"mask_mod", &op.getMask()}, {"score_mod", &op.getScore(), &op.getMask()}},
                op.getMods()->names};
  if (op.getLayout() == lw::Layout::Packed) {
    const Formula batch = lastOf(sizeOf("cu_seqlens_q", 0));
    survey.hasWork = allPositive({batch, sizeOf("q", 0), sizeOf("q", 1), sizeOf("k", 0)});
    addQueries(survey, batch, sizeOf("q", 1), std::nullopt, "1");
    return survey;
  }
  const int lengthAxis = op.getLayout() == lw::Layout::Bhsd ? 2 : 1;
  const Formula batch = sizeOf("q", 0), heads = sizeOf("q", 3 - lengthAxis);
  const Formula queries = sizeOf("q", lengthAxis);
  const Formula keys = op.getPageSize() ? sizeOf("block_table", 1) : sizeOf("k", lengthAxis);
  survey.hasWork = allPositive({batch, heads, queries, keys});
  addQueries(survey, batch, heads, queries, "1");
  if (op.getPageSize())
    return survey;

  // The corners, and the end of the diagonal that a top-left causal mask keeps.
  Position position = survey.positions.back();
  position.names[lw::KvLen] = keys;
  position.exists = opposite("kv_lens.given");
  const Formula diagonal = lastOf("min(" + queries + ", " + keys + ")");
  for (const auto &[q, kv] : {std::pair{lastOf(queries), lastOf(keys)},
                              {lastOf(queries), "0"},
                              {"0", lastOf(keys)},
                              {"0", "0"},
                              {diagonal, diagonal}}) {
    position.names[lw::Q] = q;
    position.names[lw::Kv] = kv;
    survey.positions.push_back(position);
  }
  return survey;
}

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::AttentionOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  const DType dtype = dtypeOf(getDtype());
  const CacheFormat format = CacheFormat::of(*this);
  const rules::Sequences queries(signature, target, getLayout(), {"q", dtype}, format.kWidth);

  const KvCache cache = addKvCache(queries, format, rules::Access::Read);
  cache.k.require(queries.heads().value + " % " + cache.k.size(cache.headAxis) + " == 0",
                  "must have a head count that divides q's on axis " +
                      std::to_string(cache.headAxis));

  const Tensor out =
      queries.addRows({.name = "out", .dtype = dtype, .written = true}, format.vWidth);
  out.requireSize(queries.headAxis, queries.heads());
  for (const Tensor *rows : {&queries.leader, &cache.k, &cache.v, &out})
    rows->requireTmaStrides(target);
  addLse(queries);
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
  addInteger(signature, "max_seqlen_q", lw::maxExtent);
  addInteger(signature, "max_seqlen_kv", lw::maxExtent);
  addInteger(signature, "partition_size", lw::maxExtent, lw::partitionStep);
  requireScale(signature, getScale());
  requireWindowSide(signature, getWindowLeftAttr());
  requireWindowSide(signature, getWindowRightAttr());
  requireCoverage(signature, surveyOf(*this));
}

} // namespace lanewise
