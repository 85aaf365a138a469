#include "tools/ops/StateUpdate/Call.h"

#include "tools/reference/Faults.h"

#include <algorithm>

namespace lanewise::reference {
namespace {

using std::to_string;

struct OptionalAxes {
  size_t rank;
  std::vector<size_t> dropped; ///< In the order in which lesser ranks lose them.
};

const std::map<std::string, OptionalAxes> optionalAxes = {{"state", {4, {1}}},
                                                          {"state_scale", {4, {3, 1}}},
                                                          {"x", {4, {1, 2}}},
                                                          {"dt", {4, {1, 2}}},
                                                          {"z", {4, {1, 2}}},
                                                          {"out", {4, {1, 2}}},
                                                          {"A", {3, {0}}},
                                                          {"B", {4, {1, 2}}},
                                                          {"C", {4, {1, 2}}},
                                                          {"D", {2, {0}}},
                                                          {"rand_seed", {1, {0}}},
                                                          {"dt_bias", {2, {0}}},
                                                          {"state_batch_indices", {2, {1}}},
                                                          {"dst_state_batch_indices", {2, {1}}}};

/// A tensor, with the axes that a caller may leave out.
View withAllAxes(const std::string &name, View tensor) {
  auto found = optionalAxes.find(name);
  if (found == optionalAxes.end())
    return tensor;
  std::vector<size_t> axes = found->second.dropped;
  axes.resize(found->second.rank - tensor.shape.size());
  std::ranges::sort(axes);
  for (size_t axis : axes) {
    tensor.shape.insert(tensor.shape.begin() + int64_t(axis), 1);
    tensor.strides.insert(tensor.strides.begin() + int64_t(axis), 0);
  }
  return tensor;
}

} // namespace

StateCall::StateCall(const Spec &stated, const Views &given, const Scalars &scalars)
    : CallArguments(stated, {}, scalars), packed(given.contains("cu_seqlens")),
      padSlot(integerOf(scalars, "pad_slot_id", -1)),
      writesState(integerOf(scalars, "disable_state_update", 0) == 0) {
  for (const auto &[name, tensor] : given)
    tensors[name] = withAllAxes(name, tensor);
  slots = tensors.at("state").shape[0];
  heads = tensors.at("state").shape[1];
  groups = tensors.at("B").shape[2];
  int64_t count = packed ? tensors.at("cu_seqlens").shape[0] - 1 : tensors.at("x").shape[0];
  for (int64_t b = 0; b < count; ++b)
    rows.push_back(readRow(b));
}

int64_t StateCall::slotAt(const View &indices, int64_t b, int64_t column) const {
  if (column >= indices.shape[1])
    return StateRow::none;
  int64_t slot = indices.integer({b, column});
  return slot == padSlot || slot < 0 || slot >= slots ? StateRow::none : slot;
}

StateRow StateCall::readRow(int64_t b) const {
  StateRow row{.b = b, .length = spec[ssm::tokens]};
  if (packed)
    readSpan(row);
  if (row.length > 0 && row.fault.empty())
    readSlot(row);
  if (row.slot != StateRow::none)
    readBufferRow(row);
  row.destinations.assign(row.length, StateRow::none);
  if (row.slot != StateRow::none && writesState)
    readDestinations(row);
  return row;
}

void StateCall::readSpan(StateRow &row) const {
  const View &offsets = tensors.at("cu_seqlens");
  int64_t total = tensors.at("x").shape[0];
  std::tie(row.start, row.length) = packedSpan(offsets, row.b, total);
  if (row.start != offsets.integer({row.b}) ||
      row.start + row.length != offsets.integer({row.b + 1}))
    row.fault = findBadOffset("cu_seqlens", offsets, total);
  else if (row.length > spec[ssm::tokens])
    row.fault = "cu_seqlens gives row " + to_string(row.b) + " " + to_string(row.length) +
                " tokens, but the spec's `tokens` is " + to_string(spec[ssm::tokens]);
}

void StateCall::readSlot(StateRow &row) const {
  const View *indices = find("state_batch_indices"), *accepted = find("num_accepted_tokens");
  int64_t taken = accepted ? accepted->integer({row.b}) : 1;
  if (!indices)
    row.slot = row.b < slots && row.b != padSlot ? row.b : StateRow::none;
  else if (taken <= indices->shape[1])
    row.slot = slotAt(*indices, row.b, std::max<int64_t>(taken, 1) - 1);
  else
    row.fault = describeEntry("num_accepted_tokens", *accepted, row.b) +
                ", but state_batch_indices has " + to_string(indices->shape[1]) + " columns";
}

void StateCall::readBufferRow(StateRow &row) const {
  const View *buffer = find("intermediate_states_buffer");
  if (!buffer)
    return;
  const View *indices = find("intermediate_state_indices");
  int64_t index = indices ? indices->integer({row.b}) : row.slot;
  if (index >= 0 && index < buffer->shape[0]) {
    row.bufferRow = index;
  } else if (index >= 0 && index != padSlot) {
    row.fault = "intermediate_states_buffer has " + to_string(buffer->shape[0]) +
                " rows, but row " + to_string(row.b) + " needs row " + to_string(index);
    row.slot = StateRow::none;
  }
}

void StateCall::readDestinations(StateRow &row) const {
  const View *indices = find("dst_state_batch_indices");
  if (!indices || !find("num_accepted_tokens")) {
    row.destinations.back() = indices ? slotAt(*indices, row.b, 0) : row.slot;
    return;
  }
  for (int64_t t = 0; t < row.length; ++t) {
    int64_t slot = slotAt(*indices, row.b, t);
    std::ranges::replace(row.destinations, slot, StateRow::none);
    row.destinations[t] = slot;
  }
}

} // namespace lanewise::reference
