#include "templates/SparseMla/Reach.h"

#include "templates/Kit/Ir/Settings.h"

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

/// `length`, which `tensor` gives a row, clamped to its `room`.
Val within(ContentCheck &check, const char *tensor, const Val &batch, const Val &length,
           const Val &room) {
  const Val clamped = clamp(length, 0, room);
  check.require(clamped == length,
                llvm::Twine("tensor '") + tensor +
                    "' must give a row a length from 0 to the {} that it has room for, but gives "
                    "row {} {}",
                {room, batch, length});
  return clamped;
}

} // namespace

template <typename Op> void Reach::takeMasks(Op op) {
  ratio = static_cast<int>(op.getCmpRatio());
  left = windowSide(op.getOriLeftAttr());
  right = windowSide(op.getOriRightAttr());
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

std::pair<Val, Val> Reach::extentOf(ContentCheck &check, size_t source, const Val &batch) const {
  KernelBuilder &k = check.k;
  const Source &sizes = sources[source];
  if (layout != lw::CacheLayout::Packed)
    return {k.i32(0), k.intArgument(formatv("{0} ? min({1}, {2}) : 0", sizes.given, sizes.capacity,
                                            lw::maxLatents))};
  Var start = k.i32(0);
  Var length = k.i32(0);
  k.when(k.intArgument(sizes.given) != 0, [&] {
    std::tie(start, length) =
        spanOf(check, formatv("cu_seqlens_{0}_kv", sourceNames[source]), batch, sizes.capacity);
  });
  return {start, min(length, lw::maxLatents)};
}

MlaSequence Reach::at(ContentCheck &check, const Val &batch) const {
  KernelBuilder &k = check.k;
  MlaSequence sequence{.batch = batch, .qStart = k.i32(0), .qRows = k.intArgument(tokens)};
  if (packedQueries)
    std::tie(sequence.qStart, sequence.qRows) = spanOf(check, "cu_seqlens_q", batch, tokens);
  const auto [oriStart, oriRoom] = extentOf(check, 0, batch);
  const auto [cmpStart, cmpRoom] = extentOf(check, 1, batch);
  const Val usedQueries = entryOr(k, "seqused_q", batch, k.i32(lw::maxExtent));
  const Val usedOri = entryOr(k, "seqused_ori_kv", batch, oriRoom);
  const Val usedCmp = entryOr(k, "seqused_cmp_kv", batch, cmpRoom);
  const Val residual = entryOr(k, "cmp_residual_kv", batch, k.i32(0));

  // With no original cache, `seqused_ori_kv` still says how many tokens were compressed.
  const Val hasOri = k.intArgument(sources[0].given) != 0;
  const Val knowsOri = hasOri | isGiven(k, "seqused_ori_kv");
  const Val oriLength =
      within(check, "seqused_ori_kv", batch, usedOri, select(hasOri, oriRoom, lw::maxLatents));
  Val cmpLength = within(check, "seqused_cmp_kv", batch, usedCmp, cmpRoom);
  if (layout != lw::CacheLayout::Packed) {
    const Val entries = oriLength / ratio;
    const Formula implied = sources[1].given + " && seqused_ori_kv.given && !seqused_cmp_kv.given";
    check.require((k.intArgument(implied) == 0) | (entries <= cmpRoom),
                  "tensor 'seqused_ori_kv' gives row {} {} tokens, which make {} compressed "
                  "entries, but it has room for {}",
                  {batch, oriLength, entries, cmpRoom});
    cmpLength = select(knowsOri & !isGiven(k, "seqused_cmp_kv"), min(entries, cmpRoom), cmpLength);
  }
  check.require(
      isBelow(residual, k.i32(ratio)),
      "tensor 'cmp_residual_kv' must be from 0 to below cmp_ratio = {}, but entry {} is {}",
      {k.i32(ratio), batch, residual});

  sequence.qLen =
      within(check, "seqused_q", batch,
             select(isGiven(k, "seqused_q"), usedQueries, sequence.qRows), sequence.qRows);
  sequence.start = {oriStart, cmpStart};
  sequence.length = {oriLength, cmpLength};
  sequence.fullLength = select(knowsOri & !isGiven(k, "cmp_residual_kv"), oriLength.u64(),
                               cmpLength.u64() * ratio + residual.i64());
  return sequence;
}

MlaSequence Reach::at(KernelBuilder &k, const Val &batch) const {
  ContentCheck unasked(k);
  return at(unasked, batch);
}

PerSource<Visible> Reach::visible(ContentCheck &check, const MlaSequence &sequence,
                                  const Val &q) const {
  KernelBuilder &k = check.k;
  PerSource<Visible> seen = {{{k.i32(0), sequence.length[0]}, {k.i32(0), sequence.length[1]}}};
  const Val position = q + sequence.length[0] - sequence.qLen;
  if (left)
    seen[0].first = max(position - k.intArgument(*left), 0);
  if (right)
    seen[0].end = min(position + (k.intArgument(*right) + 1), seen[0].end);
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
    check.require(isBelow(listed, topk + 1) | (q >= sequence.qLen),
                  "tensor '" + lengths.name +
                      "' must be from 0 to the {} entries of a list, but query {} of row {} has {}",
                  {topk, q, sequence.batch, listed});
    const Val any =
        (k.intArgument(source.given) != 0) & (q < sequence.qLen) & (keys.first < keys.end);
    keys.count = select(
        any,
        select(k.intArgument(source.listed) != 0, clamp(listed, 0, topk), keys.end - keys.first),
        0);
  }
  return seen;
}

PerSource<Visible> Reach::visible(KernelBuilder &k, const MlaSequence &sequence,
                                  const Val &q) const {
  ContentCheck unasked(k);
  return visible(unasked, sequence, q);
}

} // namespace lanewise
