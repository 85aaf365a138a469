#include "templates/Kit/Signature/Attention.h"

#include "templates/Kit/Ir/Settings.h"

namespace lanewise::rules {

KvCache addKeys(const Sequences &queries, const CacheFormat &format) {
  KvCache cache = addKvCache(queries, format, Access::Read);
  cache.k.require(queries.heads().value + " % " + cache.k.size(cache.headAxis) + " == 0",
                  "must have a head count that divides q's on axis " +
                      std::to_string(cache.headAxis));
  return cache;
}

void addLengthHints(Signature &signature) {
  addInteger(signature, "max_seqlen_q", lw::maxExtent);
  addInteger(signature, "max_seqlen_kv", lw::maxExtent);
}

void addDropout(Signature &signature, mlir::Attribute rate) {
  if (!rate)
    return;
  const Tensor seed(signature, {"dropout_seed", DType::I64, 1});
  seed.requireSize(0, {"2", "a seed and an offset"});
  seed.requireUnitLastStride();
  if (auto scalar = llvm::dyn_cast<mlir::FlatSymbolRefAttr>(rate))
    signature.checks.push_back({scalar.getValue().str(),
                                scalar.getValue().str() + ".value <= " + floatFormula(1),
                                "must be from 0 to 1, as it is the rate of dropout"});
}

Survey surveyOf(lw::Attends op) {
  Survey survey{{{"mask_mod", &op.getMask()}, {"score_mod", &op.getScore(), &op.getMask()}},
                lw::scoreNames};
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

} // namespace lanewise::rules
