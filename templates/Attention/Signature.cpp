#include "dialects/Lw/Masks.h"
#include "templates/Attention/Descales.h"
#include "templates/Kit/Planning/Planner.h"
#include "templates/Kit/Signature/Attention.h"
#include "templates/Kit/Signature/Sequences.h"

#include "llvm/Support/FormatVariadic.h"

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

Tensor addPlan(Signature &signature, llvm::StringRef name, bool written) {
  const Tensor plan(signature, {name.str(), DType::U8, 1, /*optional=*/true, written});
  plan.requireUnitLastStride();
  plan.require(plan.address() + " % 16 == 0", "must start at a multiple of 16 bytes");
  return plan;
}

void addKeyLists(const Sequences &queries, const KvCache &cache, int queryBlock, int keyBlock) {
  const Tensor lists = addIndices(queries.signature, "indices", queries.rank);
  if (!queries.packed())
    lists.requireSize(0, queries.batch());
  Size count = queries.length();
  if (queryBlock > 1)
    count = {llvm::formatv("ceildiv({0}, {1})", count.value, queryBlock),
             llvm::formatv("a list for every query_block = {0} queries", queryBlock)};
  lists.requireSize(queries.lengthAxis, count);
  lists.require(
      llvm::formatv("{0} == 1 || {0} == {1}", lists.size(queries.headAxis),
                    cache.k.size(cache.headAxis)),
      llvm::formatv("must have a size of 1 or k's head count on axis {0}", queries.headAxis));
  lists.require(llvm::formatv("{0} <= {1}", lists.size(queries.rank - 1), lw::maxExtent / keyBlock),
                "must have lists of at most 2^29 keys");
  lists.requireForwardStrides();
}

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::AttentionOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  const DType dtype = dtypeOf(getDtype());
  const Operands tensors(*this, target);
  CacheFormat format = CacheFormat::of(*this);
  format.hasOwnScales = tensors.isFp8();
  const rules::Sequences queries(signature, target, getLayout(), {"q", dtypeOf(tensors.q.element)},
                                 format.kWidth);

  const KvCache cache = addKeys(queries, format);
  const Tensor out =
      queries.addRows({.name = "out", .dtype = dtype, .written = true}, format.vWidth);
  out.requireSize(queries.headAxis, queries.heads());
  for (const Tensor *rows : {&queries.leader, &cache.k, &cache.v, &out})
    rows->requireTmaStrides(target);
  if (tensors.isFp8()) {
    for (const Tensor *rows : {&queries.leader, &cache.k, &cache.v})
      rows->requireAlignedRows(target.rowAlignment);
    Descales::declare(*this, queries, tensors);
  }
  queries.addLse({.name = "lse", .optional = true, .written = true});
  addSinks(queries);
  if (const std::optional<uint32_t> block = getKeyBlock())
    addKeyLists(queries, cache, static_cast<int>(getQueryBlock().value_or(1)),
                static_cast<int>(*block));
  if (tensors.takesWorkPlan) {
    const Tensor plan = addPlan(signature, workPlan, /*written=*/true);
    plan.require(llvm::formatv("{0} >= {1} + {2} * ({3})", plan.size(0), Planner::headerBytes,
                               Planner::recordRoom, queries.batch().value),
                 llvm::formatv("must have {0} bytes, and {1} more for each sequence",
                               Planner::headerBytes, Planner::recordRoom));
  }
  if (lw::takesMaskTiles(*this) && !getKeyBlock()) {
    const Tensor kept = addMaskTiles(queries, cache.k, lw::maskTiles, /*written=*/false);
    addMaskTiles(queries, cache.k, lw::maskTilesOut, /*written=*/true)
        .require("!" + kept.given(), "must not be given with " + kept.param.name);
  }

  if (lw::takesMaskPlan(*this) && !getKeyBlock()) {
    const Tensor kept = addPlan(signature, lw::maskPlan, /*written=*/false);
    addPlan(signature, lw::maskPlanOut, /*written=*/true)
        .require("!" + kept.given(), "must not be given with " + kept.param.name);
  }
  addLengthHints(signature);
  addInteger(signature, "partition_size", lw::maxExtent,
             static_cast<int>(getScaleBlock().value_or(lw::partitionStep)));
  if (getDropout())
    signature.checks.push_back(
        {"partition_size", "partition_size.value == 0", "must be 0 with dropout"});
  requireSettings(signature, *this);
}

} // namespace lanewise
