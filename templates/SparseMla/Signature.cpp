#include "templates/Kit/Signature/Coverage.h"
#include "templates/Kit/Signature/Sequences.h"
#include "templates/SparseMla/Op.h"
#include "templates/SparseMla/Reach.h"

#include "llvm/Support/FormatVariadic.h"

namespace lanewise::rules {
namespace {

using lw::CacheLayout;
using std::to_string;

/// Something that a launch may have, and how an error says that it has or lacks it.
struct Fact {
  Formula holds;
  std::string present, absent;

  static Fact given(const std::string &tensor) {
    return {tensor + ".given", "'" + tensor + "' is given", "'" + tensor + "' is not"};
  }
  static Fact positive(const std::string &integer) {
    return {"(" + integer + ".value > 0)", "'" + integer + "' is not 0", "'" + integer + "' is 0"};
  }
};

/// The rules that a sparse MLA and its plan share. They differ in how a launch says that it has a
/// source, and in where its sizes come from.
class MlaRules {
public:
  MlaRules(Signature &signature, CacheLayout layout, Size batch, std::vector<Size> tokens)
      : signature(signature), layout(layout), batch(std::move(batch)), tokens(std::move(tokens)) {}

  /// The lengths of the queries and of both sources.
  void addLengths(const Fact &ori, const Fact &cmp) const {
    addPerSequence("seqused_q");
    // The original length places the queries, so it has a use even without its source.
    const Tensor oriUsed = addPerSequence("seqused_ori_kv");
    const Tensor cmpUsed = addPerSequence("seqused_cmp_kv");
    onlyWith(cmpUsed, cmp);
    onlyWith(addPerSequence("cmp_residual_kv"), cmp);
    if (layout == CacheLayout::Packed) {
      addStarts("cu_seqlens_ori_kv", ori);
      addStarts("cu_seqlens_cmp_kv", cmp);
    }
    if (layout != CacheLayout::Paged)
      return;
    const std::string missing = "is missing: layout_kv 'PA_BBND' needs it";
    check(oriUsed.param.name, "!" + ori.holds + " || " + oriUsed.given(),
          missing + " when " + ori.present);
    check(cmpUsed.param.name, "!" + cmp.holds + " || " + oriUsed.given() + " || " + cmpUsed.given(),
          missing + ", or 'seqused_ori_kv', when " + cmp.present);
  }

  void addListLength(const std::string &source, const Fact &list) const {
    addPerToken(source + "_topk_length", /*moreAxes=*/0, list);
  }

  /// Declares a source's latents, and the tensors that locate and pick them.
  void addSource(const std::string &source, DType dtype, const Size &width,
                 const lw::QuantisedLatent *quantised, const Target &target) const {
    const int rank = layout == CacheLayout::Packed ? 3 : 4;
    const Tensor latents(signature,
                         {source + "_kv", quantised ? DType::U8 : dtype, rank, /*optional=*/true});
    const Fact given = Fact::given(latents.param.name);
    if (quantised)
      requireQuantised(latents, *quantised, target);
    else
      latents.requireRows(width, target);
    latents.requireTmaStrides(target);
    latents.requireBoundedSizes();
    latents.requireSize(rank - 2, oneHead);
    if (layout == CacheLayout::Dense)
      latents.requireSize(0, batch);
    if (layout == CacheLayout::Paged) {
      latents.require(latents.size(1) + " > 0", "must have a page size of at least 1 on axis 1");
      const Tensor table = addIndices(signature, source + "_block_table", 2, /*optional=*/true);
      exactlyWith(table, given, "PA_BBND");
      table.requireSize(0, batch);
      table.requireBoundedSizes();
      table.requireForwardStrides();
    }
    const std::string list = source + "_sparse_indices";
    addPerToken(list, /*moreAxes=*/1, given);
    addListLength(source, Fact::given(list));
  }

  void addMetadata(bool written) const {
    const Tensor plan(signature, {"metadata", DType::I32, 2, /*optional=*/!written, written});
    const std::string words = to_string(lw::CutWords);
    plan.require(llvm::formatv("{0} > 1 && {0} <= {1} && {2} == {3}", plan.size(0),
                               lw::maxPlanCores + 1, plan.size(1), words),
                 "must have the shape (cores + 1, " + words + "), for 1 to " +
                     to_string(lw::maxPlanCores) + " cores");
    plan.require(plan.stride(0) + " == " + words + " && " + plan.stride(1) + " == 1",
                 "must be dense");
  }

  void check(const std::string &subject, const Formula &holds, const std::string &message) const {
    signature.checks.push_back({subject, holds, message});
  }

private:
  static void requireQuantised(const Tensor &latents, const lw::QuantisedLatent &format,
                               const Target &target) {
    const std::string bytes = to_string(format.tokenBytes);
    latents.requireSize(3, {bytes, "the " + bytes + " bytes of a token"});
    latents.requireUnitLastStride();
    latents.requireForwardStrides();
    latents.require(latents.strideIs(1, bytes), "must have dense pages");
    const std::string step = to_string(std::max(target.rowAlignment, 4));
    latents.require(llvm::formatv("{0} % {1} == 0 && ({2} < 2 || {3} % {1} == 0)",
                                  latents.address(), step, latents.size(0), latents.stride(0)),
                    "must have pages that start at multiples of " + step + " bytes");
  }

  static void onlyWith(const Tensor &tensor, const Fact &needed) {
    tensor.require(needed.holds, "is given, but " + needed.absent);
  }

  void exactlyWith(const Tensor &tensor, const Fact &source, const std::string &layoutName) const {
    onlyWith(tensor, source);
    check(tensor.param.name, "!" + source.holds + " || " + tensor.given(),
          "is missing: layout_kv '" + layoutName + "' needs it when " + source.present);
  }

  Tensor addPerSequence(const char *name) const {
    Tensor lengths = addIndices(signature, name, 1, /*optional=*/true);
    lengths.requireSize(0, batch);
    return lengths;
  }

  void addStarts(const char *name, const Fact &source) const {
    const Tensor starts = addIndices(signature, name, 1, /*optional=*/true);
    exactlyWith(starts, source, "TND");
    starts.require(starts.size(0) + " == " + batch.value + " + 1", "must have batch + 1 entries");
  }

  /// Declares indices (tokens, 1) and then `moreAxes` of any size.
  void addPerToken(const std::string &name, int moreAxes, const Fact &needed) const {
    const int headAxis = static_cast<int>(tokens.size());
    const Tensor indices = addIndices(signature, name, headAxis + 1 + moreAxes, /*optional=*/true);
    onlyWith(indices, needed);
    for (const auto [axis, size] : llvm::enumerate(tokens))
      if (!size.value.empty())
        indices.requireSize(static_cast<int>(axis), size);
    indices.requireSize(headAxis, oneHead);
    indices.requireBoundedSizes();
    indices.requireForwardStrides();
  }

  Signature &signature;
  const CacheLayout layout;
  const Size batch;
  const std::vector<Size>
      tokens; ///< The axes that number the queries; one without a value is free.
  const Size oneHead{"1", "one kv head"};
};

void addPerRow(const Sequences &queries, const char *name, bool optional) {
  const int rank = queries.rank;
  const Tensor lse(queries.signature, {name, DType::F32, rank, optional, /*written=*/true});
  if (!queries.packed())
    lse.requireSize(0, queries.batch());
  lse.requireSize(rank - 3, {"1", "one kv head"});
  lse.requireSize(rank - 2, queries.length());
  lse.requireSize(rank - 1, queries.heads());
  lse.requireForwardStrides();
}

template <typename Op> void requireWindow(Signature &signature, Op op) {
  requireWindowSide(signature, op.getOriLeftAttr());
  requireWindowSide(signature, op.getOriRightAttr());
}

Survey surveyOf(lw::SparseMlaOp op) {
  Survey survey{{{"score_mod", &op.getScore()}}, op.getMods()->names};
  const bool packed = op.getPackedQ();
  const Formula batch = packed ? lastOf(sizeOf("cu_seqlens_q", 0)) : sizeOf("q", 0);
  const Formula queries = sizeOf("q", packed ? 0 : 1), heads = sizeOf("q", packed ? 1 : 2);
  survey.hasWork = allPositive({batch, heads, queries});
  addQueries(survey, batch, heads, packed ? Known() : queries, opposite("seqused_q.given"));
  if (op.getLayoutKv() == lw::CacheLayout::Packed)
    survey.positions.back().names[lw::KvStart].reset();
  return survey;
}

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::SparseMlaOp::addArguments(Signature &signature, const Target &target) {
  using namespace rules;
  const DType dtype = dtypeOf(getDtype());
  const Size width = stated("head_dim", getHeadDim());
  const rules::Sequences queries(
      signature, target, getPackedQ() ? lw::Layout::Packed : lw::Layout::Bshd, {"q", dtype}, width);
  queries.leader.requireTmaStrides(target);
  const MlaRules rules(signature, getLayoutKv(), queries.batch(),
                       queries.packed() ? std::vector{queries.length()}
                                        : std::vector{queries.batch(), queries.length()});

  rules.check("ori_kv", "ori_kv.given || cmp_kv.given",
              "is missing, and so is 'cmp_kv': give at least one");
  for (const char *source : sourceNames)
    rules.addSource(source, dtype, width, quantisedLatentOf(*this), target);
  rules.addLengths(Fact::given("ori_kv"), Fact::given("cmp_kv"));
  if (getLayoutKv() == CacheLayout::Dense && getCmpCausal())
    rules.check("cmp_kv",
                llvm::formatv("!cmp_kv.given || seqused_ori_kv.given || seqused_cmp_kv.given || "
                              "cmp_residual_kv.given || cmp_kv.size[1] >= ori_kv.size[1] / {0}",
                              getCmpRatio()),
                llvm::formatv("must have an entry for every cmp_ratio = {0} tokens of 'ori_kv', "
                              "unless 'seqused_cmp_kv' gives its length",
                              getCmpRatio()));

  const Tensor out = queries.addRows({.name = "out", .dtype = dtype, .written = true},
                                     stated("v_head_dim", getVHeadDim()));
  out.requireSize(queries.headAxis, queries.heads());
  out.requireTmaStrides(target);
  addPerRow(queries, "lse", /*optional=*/true);
  if (getStatistics())
    for (const char *name : statisticNames)
      addPerRow(queries, name, /*optional=*/false);
  addSinks(queries);
  rules.addMetadata(/*written=*/false);
  requireScale(signature, getScale());
  requireWindow(signature, *this);
  requireCoverage(signature, surveyOf(*this));
}

void lw::SparseMlaPlanOp::addArguments(Signature &signature, const Target & /*target*/) {
  using namespace rules;
  // Packed queries need no `batch_size` or `max_seqlen_q`, but Ascend's callers pass them anyway.
  for (const char *name : {"num_heads_q", "batch_size", "max_seqlen_q", "max_seqlen_ori_kv",
                           "max_seqlen_cmp_kv", "ori_topk", "cmp_topk"})
    addInteger(signature, name, lw::maxExtent);
  for (const char *name : {"has_ori_kv", "has_cmp_kv"})
    addInteger(signature, name, 1, /*step=*/1, /*fallback=*/1);

  const bool packed = getPackedQ();
  const Size batch = packed ? addQueryStarts(signature) : Size{"batch_size.value", "'batch_size'"};
  const MlaRules rules(signature, getLayoutKv(), batch,
                       packed ? std::vector{Size{}}
                              : std::vector{batch, Size{"max_seqlen_q.value", "'max_seqlen_q'"}});
  // The first product saturates, so that the second cannot wrap.
  if (!packed)
    rules.check("batch_size",
                llvm::formatv("min(batch_size.value * max_seqlen_q.value, {0}) * "
                              "num_heads_q.value < {0}",
                              lw::maxRows),
                "is too large: batch_size * max_seqlen_q * num_heads_q must be below 2^30");

  rules.check("has_ori_kv", "has_ori_kv.value > 0 || has_cmp_kv.value > 0",
              "is 0, and so is 'has_cmp_kv': at least one must be 1");
  for (const std::string source : sourceNames) {
    const Fact has = Fact::positive("has_" + source + "_kv");
    const Fact list = Fact::positive(source + "_topk");
    rules.check(source + "_topk", "!" + list.holds + " || " + has.holds,
                "must be 0 when " + has.absent);
    rules.addListLength(source, list);
  }
  rules.addLengths(Fact::positive("has_ori_kv"), Fact::positive("has_cmp_kv"));
  rules.addMetadata(/*written=*/true);
  requireWindow(signature, *this);
}

} // namespace lanewise
