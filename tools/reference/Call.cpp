#include "tools/reference/Call.h"

#include <algorithm>

namespace lanewise::reference {

std::pair<int64_t, int64_t> packedSpan(const View &cuSeqlens, int64_t b, int64_t tokens) {
  int64_t start = std::clamp<int64_t>(cuSeqlens.integer({b}), 0, tokens);
  return {start, std::clamp(cuSeqlens.integer({b + 1}), start, tokens) - start};
}

Spec withScalars(Spec spec, const Scalars &scalars) {
  for (auto &[name, scalar] : spec.scalars) {
    if (!scalars.contains(name))
      continue;
    const Number &value = scalars.at(name);
    bool widen = std::holds_alternative<double>(scalar) && std::holds_alternative<int64_t>(value);
    scalar = widen ? Number(double(std::get<int64_t>(value))) : value;
  }
  return spec;
}

int64_t integerOf(const Scalars &scalars, const std::string &name, int64_t fallback) {
  auto found = scalars.find(name);
  return found == scalars.end() ? fallback : std::get<int64_t>(found->second);
}

std::pair<int64_t, int64_t> builtInRange(const Spec &spec, const Row &row) {
  int64_t position = row.q + row.kvLen - row.qLen;
  // A window that reaches further than this is as good as open, and could overflow.
  int64_t far = row.qLen + row.kvLen;
  int64_t left = std::clamp(spec[key::windowLeft].value_or(far), -far, far);
  int64_t right =
      std::clamp(spec[key::windowRight].value_or(far), -far, spec[key::causal] ? 0 : far);
  return {std::max<int64_t>(position - left, 0), std::min(position + right + 1, row.kvLen)};
}

Call::Call(Spec stated, Views given, const Scalars &scalars, const std::string &queries)
    : RowCall(std::move(stated), std::move(given), scalars), q(&tensors.at(queries)),
      blockTable(spec[key::pageSize] ? &tensors.at("block_table") : nullptr) {
  readSizes();
  for (int64_t b = 0; b < batch; ++b) {
    sequences.push_back(readSequence(b));
    firstRows.push_back(firstRows.back() + qHeads * sequences.back().qLen);
  }
}

void Call::readSizes() {
  const View &k = tensors.at("k");
  bool packed = spec[key::layout] == Layout::Packed;
  size_t headAxis = spec[key::layout] == Layout::Bshd ? 2 : 1,
         tokenAxis = packed ? 0 : 3 - headAxis;
  batch = packed ? tensors.at("cu_seqlens_q").shape[0] - 1 : q->shape[0];
  qHeads = q->shape[headAxis];
  qSize = q->shape[tokenAxis];
  kvHeads = k.shape[blockTable ? 2 : headAxis];
  kvSize = blockTable ? blockTable->shape[1] * k.shape[1] : k.shape[tokenAxis];
}

Row Call::readSequence(int64_t b) const {
  Row row{.b = b, .qLen = qSize, .kvLen = kvSize};
  if (spec[key::layout] == Layout::Packed)
    std::tie(row.qStart, row.qLen) = packedSpan(tensors.at("cu_seqlens_q"), b, qSize);
  if (const View *starts = find("cu_seqlens_kv"))
    std::tie(row.kvStart, row.kvLen) = packedSpan(*starts, b, kvSize);
  if (const View *lengths = find("kv_lens"))
    row.kvLen = std::clamp<int64_t>(lengths->integer({b}), 0, kvSize);
  return row;
}

Row Call::row(int64_t index) const {
  Row row = sequences[batchOf(index)];
  row.h = (index - firstRows[row.b]) / row.qLen;
  row.q = (index - firstRows[row.b]) % row.qLen;
  return row;
}

double Call::scoreCount() const {
  double scores = 0;
  for (const Row &row : sequences)
    scores += double(row.qLen * qHeads) * double(row.kvLen);
  return scores;
}

int64_t Call::firstLiveKey(int64_t b) const {
  return std::min(builtInRange(spec, sequences[b]).first, sequences[b].kvLen);
}

std::byte *Call::token(const View &tensor, const Row &row) const {
  return unpaged(tensor, row.b, row.h, row.qStart + row.q);
}

std::byte *Call::slot(const View &cache, int64_t b, int64_t kvHead, int64_t kv) const {
  if (!blockTable)
    return unpaged(cache, b, kvHead, sequences[b].kvStart + kv);
  int64_t pageSize = cache.shape[1], page = blockTable->integer({b, kv / pageSize});
  return page < 0 || page >= cache.shape[0] ? nullptr : cache.at({page, kv % pageSize, kvHead});
}

std::byte *Call::lse(const Row &row, const std::string &name) const {
  const View *tensor = find(name);
  if (!tensor)
    return nullptr;
  return spec[key::layout] == Layout::Packed ? tensor->at({row.h, row.qStart + row.q})
                                             : tensor->at({row.b, row.h, row.q});
}

const View *CallArguments::find(const std::string &name) const {
  auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

float Call::scaleOf(const std::string &cache, int64_t b, int64_t kvHead, int64_t kv) const {
  if (spec[key::kvDType] != DType::F8E4M3)
    return 1;
  const View &scales = tensors.at(cache + "_scale");
  if (isFp8(spec))
    return descale(scales, b, kvHead,
                   find("cu_seqlens_kv") ? std::optional(sequences[b].kvStart) : std::nullopt, kv);
  return float(scales.get({(b * kvHeads + kvHead) % scales.shape[0]}));
}

float Call::scaleOf(const Row &row) const {
  if (!isFp8(spec))
    return 1;
  const View &scales = tensors.at("q_scale");
  return descale(scales, row.b, scales.shape[1] == qHeads ? row.h : kvHeadOf(row),
                 find("cu_seqlens_q") ? std::optional(row.qStart) : std::nullopt, row.q);
}

float Call::descale(const View &scales, int64_t b, int64_t head, std::optional<int64_t> start,
                    int64_t token) const {
  const int64_t block = spec[key::scaleBlock].value_or(1);
  const auto on = [&](size_t axis, int64_t index) { return scales.shape[axis] == 1 ? 0 : index; };
  return float(
      scales.get({on(0, b), on(1, head), on(2, token / block + (start ? *start / block + b : 0))}));
}

std::byte *Call::unpaged(const View &tensor, int64_t b, int64_t head, int64_t token) const {
  if (spec[key::layout] == Layout::Packed)
    return tensor.at({token, head});
  return spec[key::layout] == Layout::Bhsd ? tensor.at({b, head, token})
                                           : tensor.at({b, token, head});
}

} // namespace lanewise::reference
