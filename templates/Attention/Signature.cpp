#include "dialects/Lw/Masks.h"
#include "templates/Signature/Ops.h"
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

} // namespace

void addArguments(Signature &signature, lw::AttentionOp op, const Target &target) {
  const DType dtype = dtypeOf(op.getDtype());
  const CacheFormat format = CacheFormat::of(op);
  const Sequences queries(signature, target, op.getLayout(), {"q", dtype}, format.kWidth);

  const KvCache cache = addKvCache(queries, format, Access::Read);
  cache.k.require(queries.heads().value + " % " + cache.k.size(cache.headAxis) + " == 0",
                  "must have a head count that divides q's on axis " +
                      std::to_string(cache.headAxis));

  const Tensor out =
      queries.addRows({.name = "out", .dtype = dtype, .written = true}, format.vWidth);
  out.requireSize(queries.headAxis, queries.heads());
  for (const Tensor *rows : {&queries.leader, &cache.k, &cache.v, &out})
    rows->requireBoxStrides(target);
  addLse(queries);
  addSinks(queries);
  if (lw::takesMaskTiles(op)) {
    const Tensor kept = addMaskTiles(queries, cache.k, lw::maskTiles, /*written=*/false);
    addMaskTiles(queries, cache.k, lw::maskTilesOut, /*written=*/true)
        .require("!" + kept.given(), "must not be given with " + kept.param.name);
  }

  addInteger(signature, "max_seqlen_q", lw::maxExtent);
  addInteger(signature, "max_seqlen_kv", lw::maxExtent);
  addInteger(signature, "partition_size", lw::maxExtent, lw::partitionStep);
  requireScale(signature, op.getScale());
  requireWindowSide(signature, op.getWindowLeftAttr());
  requireWindowSide(signature, op.getWindowRightAttr());
}

} // namespace lanewise::rules
