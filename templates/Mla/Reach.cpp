#include "templates/Mla/Reach.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {
namespace {

Val isGiven(KernelBuilder &k, const std::string &tensor) {
  return k.intArgument(tensor + ".given") != 0;
}

Val entryOr(KernelBuilder &k, const std::string &tensor, const Val &index, const Val &fallback) {
  return k.readIf(isGiven(k, tensor), entryAddress(k, tensor, index), fallback);
}

} // namespace

template <typename Op> void Reach::takeMasks(Op op) {
  ratio = static_cast<int>(op.getCmpRatio());
  left = op.getOriLeft();
  right = op.getOriRight();
  cmpCausal = op.getCmpCausal();
  if (packedQueries)
    batches = "(cu_seqlens_q.size[0] - 1)";
}

Reach::Reach(lw::SparseMlaOp op) : layout(op.getLayoutKv()), packedQueries(op.getPackedQ()) {
  const RowTensor q = likeQueries("q", op.getDtype(), 1);
  batches = q.batches();
  heads = q.heads();
  tokens = q.tokens();
  takeMasks(op);
  for (auto [source, name] : llvm::zip_equal(sources, sourceNames)) {
    source.given = formatv("{0}_kv.given", name);
    source.capacity = formatv("{0}_kv.size[{1}]", name, layout == lw::CacheLayout::Packed ? 0 : 1);
    if (layout == lw::CacheLayout::Paged)
      source.capacity += formatv(" * {0}_block_table.size[1]", name);
    source.listed = formatv("{0}_sparse_indices.given", name);
    source.topk = formatv("{0}_sparse_indices.size[{1}]", name, packedQueries ? 2 : 3);
  }
}

Reach::Reach(lw::SparseMlaPlanOp op)
    : layout(op.getLayoutKv()), packedQueries(op.getPackedQ()), batches("batch_size.value"),
      heads("num_heads_q.value"),
      tokens(packedQueries ? std::to_string(lw::maxExtent) : "max_seqlen_q.value") {
  takeMasks(op);
  for (auto [source, name] : llvm::zip_equal(sources, sourceNames)) {
    source.given = formatv("has_{0}_kv.value", name);
    source.capacity = std::to_string(lw::maxExtent);
    if (layout == lw::CacheLayout::Dense)
      source.capacity = formatv("(max_seqlen_{0}_kv.value == 0 && seqused_{0}_kv.given ? {1} : "
                                "max_seqlen_{0}_kv.value)",
                                name, lw::maxExtent);
    source.listed = source.topk = formatv("{0}_topk.value", name);
    // No `q` bounds `cu_seqlens_q` here, and each query reads its list's length.
    if (packedQueries)
      tokens =
          formatv("({0}_topk_length.given ? min({0}_topk_length.size[0], {1}) : {1})", name, tokens)
              .str();
  }
}

RowTensor Reach::likeQueries(std::string name, mlir::Type element, int cols) const {
  const Geometry geometry{element, element, packedQueries ? lw::Layout::Packed : lw::Layout::Bshd,
                          0};
  return geometry.likeQueries(std::move(name), cols);
}

Formula Reach::headBlocks() const { return formatv("ceildiv({0}, {1})", heads, lw::planHeads); }

std::pair<Val, Val> Reach::extentOf(KernelBuilder &k, size_t source, const Val &batch) const {
  const Source &sizes = sources[source];
  if (layout != lw::CacheLayout::Packed)
    return {k.i32(0), k.intArgument(formatv("{0} ? min({1}, {2}) : 0", sizes.given, sizes.capacity,
                                            lw::maxLatents))};
  Var start = k.i32(0);
  Var length = k.i32(0);
  k.when(k.intArgument(sizes.given) != 0, [&] {
    std::tie(start, length) =
        spanOf(k, formatv("cu_seqlens_{0}_kv", sourceNames[source]), batch, sizes.capacity);
  });
  return {start, min(length, lw::maxLatents)};
}

MlaSequence Reach::at(KernelBuilder &k, const Val &batch) const {
  MlaSequence sequence{.batch = batch, .qStart = k.i32(0), .qRows = k.intArgument(tokens)};
  if (packedQueries)
    std::tie(sequence.qStart, sequence.qRows) = spanOf(k, "cu_seqlens_q", batch, tokens);
  const auto [oriStart, oriRoom] = extentOf(k, 0, batch);
  const auto [cmpStart, cmpRoom] = extentOf(k, 1, batch);
  const Val usedQueries = entryOr(k, "seqused_q", batch, k.i32(lw::maxExtent));
  const Val usedOri = entryOr(k, "seqused_ori_kv", batch, oriRoom);
  const Val usedCmp = entryOr(k, "seqused_cmp_kv", batch, cmpRoom);
  const Val residual = entryOr(k, "cmp_residual_kv", batch, k.i32(0));

  // With no original cache, `seqused_ori_kv` still says how many tokens were compressed.
  const Val hasOri = k.intArgument(sources[0].given) != 0;
  const Val knowsOri = hasOri | isGiven(k, "seqused_ori_kv");
  const Val oriLength = clamp(usedOri, 0, select(hasOri, oriRoom, lw::maxLatents));
  Val cmpLength = usedCmp;
  if (layout != lw::CacheLayout::Packed)
    cmpLength = select(knowsOri & !isGiven(k, "seqused_cmp_kv"), oriLength / ratio, usedCmp);
  cmpLength = clamp(cmpLength, 0, cmpRoom);

  sequence.qLen = clamp(usedQueries, 0, sequence.qRows);
  sequence.start = {oriStart, cmpStart};
  sequence.length = {oriLength, cmpLength};
  sequence.fullLength = select(knowsOri & !isGiven(k, "cmp_residual_kv"), oriLength.u64(),
                               cmpLength.u64() * ratio + residual.i64());
  return sequence;
}

PerSource<Visible> Reach::visible(KernelBuilder &k, const MlaSequence &sequence,
                                  const Val &q) const {
  PerSource<Visible> seen = {{{k.i32(0), sequence.length[0]}, {k.i32(0), sequence.length[1]}}};
  const Val position = q + sequence.length[0] - sequence.qLen;
  if (left)
    seen[0].first = max(position - *left, 0);
  if (right)
    seen[0].end = min(position + (*right + 1), seen[0].end);
  if (cmpCausal) {
    const Val complete = max(sequence.fullLength + (q + 1 - sequence.qLen).i64(), 0) / ratio;
    seen[1].end = min(complete, seen[1].end.u64()).i32();
  }

  for (auto [keys, source, name] : llvm::zip_equal(seen, sources, sourceNames)) {
    const RowTensor lengths = likeQueries(name + std::string("_topk_length"), k.getI32Type(), 1);
    const Val topk = k.intArgument(source.topk);
    const Val listed =
        k.readIf(isGiven(k, lengths.name),
                 lengths.address(k, sequence.batch, k.i32(0), sequence.qStart + q), topk);
    const Val any =
        (k.intArgument(source.given) != 0) & (q < sequence.qLen) & (keys.first < keys.end);
    keys.count = select(
        any,
        select(k.intArgument(source.listed) != 0, clamp(listed, 0, topk), keys.end - keys.first),
        0);
  }
  return seen;
}

} // namespace lanewise
