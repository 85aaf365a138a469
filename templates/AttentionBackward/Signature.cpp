#include "templates/AttentionBackward/Op.h"
#include "templates/Kit/Signature/Attention.h"

#include "llvm/Support/FormatVariadic.h"

namespace lanewise::rules {
namespace {

/// Declares a tensor that is written, with `like`'s sizes from axis `first` on.
Tensor addGradient(Signature &signature, const std::string &like, DType dtype, int rank,
                   int first = 0, bool optional = false) {
  const Tensor gradient(signature, {"d_" + like, dtype, rank, optional, /*written=*/true});
  for (int axis = first; axis < rank; ++axis)
    gradient.requireSize(axis, {sizeOf(like.c_str(), axis), like + "'s size"});
  return gradient;
}

void addKeyGradients(const Sequences &queries, const CacheFormat &format) {
  const int first = queries.packed() ? 0 : 1;
  const Tensor dK = addGradient(queries.signature, "k", format.dtype, queries.rank, first);
  const Tensor dV = addGradient(queries.signature, "v", format.dtype, queries.rank, first);
  dK.requireRows(format.kWidth, queries.target);
  dV.requireRows(format.vWidth, queries.target);
  dK.requireFewRows("tokens * heads");
  dK.require(dK.size(0) + " == 1 || " + dK.size(0) + " == k.size[0]",
             "must have k's batch size, or 1 for the sum over the batch");
  dV.requireSize(0, dK.sizeAs(0, "size"));
}

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::AttentionBackwardOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  const DType dtype = dtypeOf(getDtype());
  const CacheFormat format = CacheFormat::of(*this);
  const rules::Sequences queries(signature, target, getLayout(), {"q", dtype}, format.kWidth);
  const KvCache cache = addKeys(queries, format);
  cache.k.require(
      llvm::formatv("{0} * {1} * {2} < {3}", queries.packed() ? "1" : queries.batch().value,
                    queries.heads().value,
                    queries.packed() ? "(k.size[0] / 16 + cu_seqlens_q.size[0])"
                                     : "ceildiv(" + cache.k.size(queries.lengthAxis) + ", 16)",
                    lw::maxRows),
      "must have fewer than 2^34 keys over all of q's heads");
  const auto addRows = [&](const char *name, const Size &width, bool written = false) {
    Tensor rows = queries.addRows({.name = name, .dtype = dtype, .written = written}, width);
    rows.requireSize(queries.headAxis, queries.heads());
    return rows;
  };
  addRows("out", format.vWidth);
  queries.addLse({.name = "lse"});
  const Tensor dOut = addRows("d_out", format.vWidth);
  queries.addLse({.name = "d_lse", .optional = true});
  for (const Tensor *rows : {&queries.leader, &cache.k, &cache.v, &dOut})
    rows->requireTmaStrides(target);
  addSinks(queries);

  addRows("d_q", format.kWidth, /*written=*/true);
  addKeyGradients(queries, format);
  const Tensor dSinks =
      addGradient(signature, "sinks", DType::F32, 1, /*first=*/1, /*optional=*/true);
  dSinks.require("sinks.given", "must not be given without sinks");
  dSinks.requireSize(0, queries.heads());
  dSinks.requireUnitLastStride();
  addLearntGradients(signature, *this);
  addLengthHints(signature);
  requireSettings(signature, *this);
}

} // namespace lanewise
