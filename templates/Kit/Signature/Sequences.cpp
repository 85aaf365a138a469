#include "templates/Kit/Signature/Sequences.h"

namespace lanewise::rules {
namespace {

/// The axes of a paged cache, before its rows.
enum PagedAxis { Page, Slot, Head, PagedRank = 4 };

int lengthAxisOf(lw::Layout layout) {
  if (layout == lw::Layout::Packed)
    return 0;
  return layout == lw::Layout::Bhsd ? 2 : 1;
}

TensorParam withRank(TensorParam param, int rank) {
  param.rank = rank;
  return param;
}

Size packedBatch() {
  return {"cu_seqlens_q.size[0] - 1", "the batch size, one less than cu_seqlens_q's size,"};
}

void locatePages(const Sequences &sequences, const KvCache &cache, int pageSize) {
  for (const Tensor *tensor : {&cache.k, &cache.v})
    tensor->requireSize(Slot, stated("page_size", pageSize));
  cache.v.requireSize(Page, cache.k.sizeAs(Page, "page count"));
  const Tensor table = addIndices(sequences.signature, "block_table", 2);
  table.requireSize(0, sequences.batch());
  table.requireBoundedSizes();
  table.requireForwardStrides();
}

void locateSequences(const Sequences &sequences, const KvCache &cache) {
  cache.v.requireSize(sequences.lengthAxis, cache.k.sizeAs(sequences.lengthAxis, "length"));
  if (sequences.packed()) {
    addIndices(sequences.signature, "cu_seqlens_kv", 1)
        .requireSize(0, {"cu_seqlens_q.size[0]", "cu_seqlens_q's size"});
    return;
  }
  for (const Tensor *tensor : {&cache.k, &cache.v})
    tensor->requireSize(0, sequences.batch());
}

} // namespace

void addScale(Signature &signature, const std::string &name, const Size &heads,
              const Formula &batch) {
  const Tensor scale(signature, {name, DType::F32, 1});
  Formula fits = scale.size(0) + " == 1 || " + scale.size(0) + " == " + heads.value;
  std::string sizes = "1 or " + heads.name;
  if (!batch.empty()) {
    fits += " || " + scale.size(0) + " == " + heads.value + " * (" + batch + ")";
    sizes += ", or that times the batch size";
  }
  scale.require(fits, "must have a size of " + sizes);
  scale.requireForwardStrides();
}

Sequences::Sequences(Signature &signature, const Target &target, lw::Layout layout,
                     TensorParam first, const Size &width)
    : signature(signature), target(target), layout(layout), rank(packed() ? 3 : 4),
      headAxis(layout == lw::Layout::Bshd ? 2 : 1), lengthAxis(lengthAxisOf(layout)),
      leader(signature, withRank(std::move(first), rank)) {
  leader.requireRows(width, target);
  leader.requireFewRows("tokens * heads");
  if (packed())
    addQueryStarts(signature);
}

Size Sequences::batch() const { return packed() ? packedBatch() : leader.sizeAs(0, "batch size"); }

Tensor Sequences::addRows(TensorParam param, const Size &width) const {
  Tensor rows(signature, withRank(std::move(param), rank));
  rows.requireRows(width, target);
  if (!packed())
    rows.requireSize(0, batch());
  rows.requireSize(lengthAxis, length());
  return rows;
}

void Sequences::addLse(TensorParam param) const {
  const Tensor lse(signature, withRank(std::move(param), rank - 1));
  if (!packed())
    lse.requireSize(0, batch());
  lse.requireSize(rank - 3, heads());
  lse.requireSize(rank - 2, length());
  lse.requireForwardStrides();
}

Size addQueryStarts(Signature &signature) {
  const Tensor starts = addIndices(signature, "cu_seqlens_q", 1);
  const std::string most = std::to_string(lw::maxExtent);
  starts.require(starts.size(0) + " > 0 && " + packedBatch().value + " <= " + most,
                 "must have batch + 1 entries, for a batch from 0 to " + most);
  return packedBatch();
}

void addSinks(const Sequences &queries) {
  const Tensor sinks(queries.signature, {"sinks", DType::F32, 1, /*optional=*/true});
  sinks.requireSize(0, queries.heads());
  sinks.requireUnitLastStride();
}

KvCache addKvCache(const Sequences &sequences, const CacheFormat &format, Access access) {
  Signature &signature = sequences.signature;
  const bool paged = format.pageSize.has_value(), written = access == Access::Write;
  const auto add = [&](const char *name, const Size &width) {
    Tensor rows(signature, {name, format.dtype, paged ? PagedRank : sequences.rank,
                            /*optional=*/false, written});
    rows.requireRows(width, sequences.target);
    return rows;
  };
  KvCache cache{add("k", format.kWidth), add("v", format.vWidth),
                paged ? Head : sequences.headAxis};
  cache.k.requireBoundedSizes();
  if (format.pageSize)
    locatePages(sequences, cache, *format.pageSize);
  else
    locateSequences(sequences, cache);
  const Size heads = cache.k.sizeAs(cache.headAxis, "head count");
  cache.k.require(heads.value + " > 0",
                  "must have at least one head on axis " + std::to_string(cache.headAxis));
  cache.v.requireSize(cache.headAxis, heads);
  if (paged || !sequences.packed())
    addIndices(signature, "kv_lens", 1, /*optional=*/!paged && !written)
        .requireSize(0, sequences.batch());
  if (format.dtype == DType::F8E4M3 && !format.hasOwnScales)
    for (const char *name : {"k_scale", "v_scale"})
      addScale(signature, name, heads, sequences.batch().value);
  return cache;
}

} // namespace lanewise::rules
