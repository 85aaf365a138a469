#include "tools/reference/Call.h"

#include <algorithm>

namespace lanewise::reference {

Call::Call(Spec stated, Views given, const Scalars &scalars)
    : spec(std::move(stated)), tensors(std::move(given)), q(&tensors.at("q")), k(&tensors.at("k")),
      v(&tensors.at("v")), kvLens(find("kv_lens")) {
  for (const auto &[name, value] : scalars) {
    Number &scalar = spec.scalars.at(name);
    bool widen = std::holds_alternative<double>(scalar) && std::holds_alternative<int64_t>(value);
    scalar = widen ? Number(double(std::get<int64_t>(value))) : value;
  }
  size_t headAxis = spec.layout == Layout::Bhsd ? 1 : 2;
  batch = q->shape[0];
  qHeads = q->shape[headAxis];
  kvHeads = k->shape[headAxis];
  qLen = q->shape[3 - headAxis];
  kvSize = k->shape[3 - headAxis];
}

Row Call::row(int64_t index) const {
  int64_t b = index / qLen / qHeads;
  return {b, index / qLen % qHeads, index % qLen, qLen,
          std::clamp<int64_t>(statedKvLen(b), 0, kvSize)};
}

int64_t Call::statedKvLen(int64_t b) const {
  return kvLens ? loadInteger(kvLens->dtype, kvLens->at({b})) : kvSize;
}

std::pair<int64_t, int64_t> Call::builtInRange(const Row &row) const {
  int64_t position = row.q + row.kvLen - row.qLen;
  // A window that reaches further than this is as good as open, and could overflow.
  int64_t far = row.qLen + row.kvLen;
  int64_t left = std::clamp(spec.windowLeft.value_or(far), -far, far);
  int64_t right = std::clamp(spec.windowRight.value_or(far), -far, spec.causal ? 0 : far);
  return {std::max<int64_t>(position - left, 0), std::min(position + right + 1, row.kvLen)};
}

std::byte *Call::lse(const Row &row) const {
  const View *tensor = find("lse");
  return tensor ? tensor->at({row.b, row.h, row.q}) : nullptr;
}

const View *Call::find(const std::string &name) const {
  auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

std::byte *Call::vector(const View &tensor, int64_t b, int64_t head, int64_t token) const {
  return spec.layout == Layout::Bhsd ? tensor.at({b, head, token}) : tensor.at({b, token, head});
}

} // namespace lanewise::reference
