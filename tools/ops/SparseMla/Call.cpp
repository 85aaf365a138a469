#include "tools/ops/SparseMla/Call.h"

#include "templates/SparseMla/Spec.h"

#include <algorithm>
#include <numeric>

namespace lanewise::reference {

std::string argumentOf(MlaSource source, const std::string &suffix, const std::string &prefix) {
  return prefix + (source == Ori ? "ori" : "cmp") + suffix;
}

Spec withStatedWindow(Spec spec, const Scalars &scalars) {
  spec = withScalars(std::move(spec), scalars);
  for (const auto *side : {&mla::oriWinLeft, &mla::oriWinRight})
    if (const std::optional<int64_t> reach = spec[*side])
      spec.set(*side, std::clamp<int64_t>(*reach, 0, lw::maxExtent - 1));
  return spec;
}

MlaCall::MlaCall(Spec stated, Views given, const Scalars &scalars)
    : RowCall(withStatedWindow(std::move(stated), scalars), std::move(given), {}),
      qOffsets(find("cu_seqlens_q")) {
  for (MlaSource source : mlaSources)
    sources[source] = {find(argumentOf(source, "_kv")),
                       find(argumentOf(source, "_block_table")),
                       find(argumentOf(source, "_kv", "cu_seqlens_")),
                       find(argumentOf(source, "_kv", "seqused_")),
                       find(argumentOf(source, "_sparse_indices")),
                       find(argumentOf(source, "_topk_length"))};
  const Dims &shape = tensors.at("q").shape;
  batch = qOffsets ? qOffsets->shape[0] - 1 : shape[0];
  qSize = shape[shape.size() - 3];
  qHeads = shape[shape.size() - 2];
  for (int64_t b = 0; b < batch; ++b) {
    sequences.push_back(readSequence(b));
    firstRows.push_back(firstRows.back() + qHeads * sequences.back().qSpan);
  }
}

int64_t MlaCall::capacity(MlaSource source) const {
  const Source &from = sources[source];
  if (!from.cache)
    return source == Ori ? lw::maxLatents : 0;
  if (from.offsets)
    return from.cache->shape[0];
  return from.cache->shape[1] * (from.table ? from.table->shape[1] : 1);
}

void MlaCall::readSpan(MlaSource source, MlaSequence &sequence) const {
  const Source &from = sources[source];
  int64_t b = sequence.row.b, room = capacity(source);
  if (from.offsets)
    std::tie(sequence.starts[source], room) = packedSpan(*from.offsets, b, room);
  int64_t length = from.cache ? room : 0;
  if (from.used)
    length = from.used->integer({b});
  else if (source == Cmp && !from.offsets && (sources[Ori].cache || sources[Ori].used))
    length = sequence.lengths[Ori] / spec[mla::cmpRatio];
  sequence.lengths[source] = std::clamp<int64_t>(length, 0, std::min(room, lw::maxLatents));
}

MlaSequence MlaCall::readSequence(int64_t b) const {
  MlaSequence sequence{.row = {.b = b}, .qSpan = qSize};
  Row &row = sequence.row;
  if (qOffsets)
    std::tie(row.qStart, sequence.qSpan) = packedSpan(*qOffsets, b, qSize);
  const View *used = find("seqused_q");
  row.qLen = used ? std::clamp<int64_t>(used->integer({b}), 0, sequence.qSpan) : sequence.qSpan;
  for (MlaSource source : mlaSources)
    readSpan(source, sequence);
  row.kvStart = sequence.starts[Ori];
  row.kvLen = sequence.lengths[Ori];
  sequence.fullLen = sequence.lengths[Cmp] * spec[mla::cmpRatio];
  if (const View *residuals = find("cmp_residual_kv"))
    sequence.fullLen += residuals->integer({b});
  else if (sources[Ori].cache || sources[Ori].used)
    sequence.fullLen = row.kvLen;
  return sequence;
}

Row MlaCall::row(int64_t index) const {
  Row row = sequences[batchOf(index)].row;
  row.q = (index - firstRows[row.b]) / qHeads;
  row.h = (index - firstRows[row.b]) % qHeads;
  return row;
}

std::pair<int64_t, int64_t> MlaCall::range(MlaSource source, int64_t b, int64_t q) const {
  const MlaSequence &of = sequences[b];
  int64_t first = 0, last = of.lengths[source];
  if (source == Ori) {
    int64_t position = q + of.row.kvLen - of.row.qLen;
    if (spec[mla::oriMaskMode] == 3)
      last = std::min(last, position + 1);
    if (const std::optional<int64_t> reach = spec[mla::oriWinLeft])
      first = std::max(first, position - *reach);
    if (const std::optional<int64_t> reach = spec[mla::oriWinRight])
      last = std::min(last, position + *reach + 1);
  } else if (spec[mla::cmpMaskMode] == 3) {
    last = std::min(last, (q + of.fullLen - of.row.qLen + 1) / spec[mla::cmpRatio]);
  }
  if (!sources[source].cache || q >= of.row.qLen || first >= last)
    return {0, 0};
  return {first, last};
}

std::optional<int64_t> MlaCall::listLength(MlaSource source, int64_t b, int64_t q) const {
  const Source &from = sources[source];
  if (!from.lists)
    return std::nullopt;
  int64_t topk = from.lists->shape.back();
  if (!from.listLengths)
    return topk;
  int64_t length = loadInteger(from.listLengths->dtype, token(*from.listLengths, b, q));
  return std::clamp<int64_t>(length, 0, topk);
}

Dims MlaCall::visible(MlaSource source, int64_t b, int64_t q) const {
  auto [first, last] = range(source, b, q);
  const View *lists = sources[source].lists;
  if (!lists) {
    Dims entries(last - first);
    std::iota(entries.begin(), entries.end(), first);
    return entries;
  }
  Dims entries;
  const std::byte *list = token(*lists, b, q);
  int64_t step = lists->strides.back() * bytesOf(lists->dtype);
  for (int64_t i = 0, length = *listLength(source, b, q); i < length; ++i)
    if (int64_t entry = loadInteger(lists->dtype, list + i * step); entry >= first && entry < last)
      entries.push_back(entry);
  return entries;
}

std::vector<bool> MlaCall::reached(MlaSource source, int64_t b) const {
  std::vector<bool> read(sources[source].cache ? sequences[b].lengths[source] : 0);
  for (int64_t q = 0, upTo = 0; q < sequences[b].row.qLen; ++q) {
    if (sources[source].lists) {
      for (int64_t entry : visible(source, b, q))
        read[entry] = true;
      continue;
    }
    // Neither end of a range falls as the query rises.
    auto [first, last] = range(source, b, q);
    for (upTo = std::max(upTo, first); upTo < last; ++upTo)
      read[upTo] = true;
  }
  return read;
}

double MlaCall::scoreCount() const {
  double entries = 0;
  for (int64_t b = 0; b < batch; ++b) {
    for (int64_t q = 0; q < sequences[b].row.qLen; ++q) {
      for (MlaSource source : mlaSources) {
        auto [first, last] = range(source, b, q);
        entries += double(sources[source].lists ? std::ssize(visible(source, b, q)) : last - first);
      }
    }
  }
  return entries * double(qHeads);
}

std::byte *MlaCall::latent(MlaSource source, int64_t b, int64_t entry) const {
  const Source &from = sources[source];
  if (from.offsets)
    return from.cache->at({sequences[b].starts[source] + entry});
  if (!from.table)
    return from.cache->at({b, entry});
  int64_t pageSize = from.cache->shape[1], page = from.table->integer({b, entry / pageSize});
  bool inside = page >= 0 && page < from.cache->shape[0];
  return inside ? from.cache->at({page, entry % pageSize}) : nullptr;
}

std::byte *MlaCall::token(const View &tensor, int64_t b, int64_t q, int64_t i) const {
  return qOffsets ? tensor.at({sequences[b].row.qStart + q, i}) : tensor.at({b, q, i});
}

std::byte *MlaCall::vectorOf(const std::string &name, const Row &row) const {
  const View &tensor = tensors.at(name);
  return qOffsets ? tensor.at({row.qStart + row.q, row.h}) : tensor.at({row.b, row.q, row.h});
}

std::byte *MlaCall::lse(const Row &row, const std::string &name) const {
  const View *tensor = find(name);
  if (!tensor)
    return nullptr;
  return qOffsets ? tensor->at({0, row.qStart + row.q, row.h})
                  : tensor->at({row.b, 0, row.q, row.h});
}

} // namespace lanewise::reference
