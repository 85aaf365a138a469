#include "tools/ops/StateUpdate/Faults.h"

#include "tools/reference/Compare.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace lanewise::reference {
namespace {

using std::to_string;

std::string findBadRow(const StateCall &call) {
  auto found = std::ranges::find_if(call.rows, [](const auto &row) { return !row.fault.empty(); });
  return found == call.rows.end() ? "" : found->fault;
}

bool sharesTokens(const StateCall &call) {
  std::set<std::pair<int64_t, int64_t>> taken;
  for (const StateRow &row : call.rows)
    for (int64_t t = 0; call.packed && t < row.length; ++t)
      if (!taken.insert(call.place(row, t)).second)
        return true;
  return false;
}

/// The first of two tensors that the call has, else the second.
std::string either(const StateCall &call, const char *first, const char *second) {
  return call.find(first) ? first : second;
}

std::string findSharedBufferRow(const StateCall &call) {
  std::map<int64_t, int64_t> writers;
  for (const StateRow &row : call.rows)
    if (row.bufferRow != StateRow::none && !writers.emplace(row.bufferRow, row.b).second)
      return either(call, "intermediate_state_indices", "state_batch_indices") + ": rows " +
             to_string(writers[row.bufferRow]) + " and " + to_string(row.b) + " share row " +
             to_string(row.bufferRow) + " of the intermediate states";
  return "";
}

std::string findSlotRace(const StateCall &call) {
  std::string name = either(call, "dst_state_batch_indices", "state_batch_indices");
  std::map<int64_t, int64_t> writers;
  for (const StateRow &row : call.rows)
    for (int64_t slot : row.destinations)
      if (slot != StateRow::none && !writers.emplace(slot, row.b).second)
        return name + ": rows " + to_string(writers[slot]) + " and " + to_string(row.b) +
               " share a destination, slot " + to_string(slot);
  for (const StateRow &row : call.rows)
    if (auto writer = writers.find(row.slot);
        row.length > 0 && writer != writers.end() && writer->second != row.b)
      return name + ": row " + to_string(writer->second) + " has the destination slot " +
             to_string(row.slot) + ", which row " + to_string(row.b) + " reads";
  return "";
}

/// Extends `index` to the first element under it whose bits differ. Gives whether there is one.
bool findChange(const View &was, const View &is, Dims &index, int64_t offset,
                const std::set<Dims> &written, size_t writtenRank) {
  size_t axis = index.size();
  int64_t bytes = bytesOf(is.dtype);
  auto differ = [&](int64_t count) {
    return std::memcmp(was.data + offset * bytes, is.data + offset * bytes, count * bytes) != 0;
  };
  if (axis == writtenRank && written.contains(index))
    return false;
  if (axis == is.shape.size())
    return differ(1);
  if (axis + 1 == is.shape.size() && is.strides[axis] == 1 && !differ(is.shape[axis]))
    return false;
  for (int64_t i = 0; i < is.shape[axis]; ++i) {
    index.push_back(i);
    if (findChange(was, is, index, offset + i * is.strides[axis], written, writtenRank))
      return true;
    index.pop_back();
  }
  return false;
}

} // namespace

bool checkIndices(const StateCall &call, CheckReport &report) {
  noteFault(report, findBadRow(call));
  bool races = noteFault(report, findSlotRace(call));
  races |= noteFault(report, findSharedBufferRow(call));
  return !races && !sharesTokens(call);
}

void checkUntouched(const StateCall &before, const StateCall &after, CheckReport &report) {
  std::set<Dims> tokens, slots, steps;
  for (const StateRow &row : before.rows) {
    for (int64_t t = 0; t < row.length; ++t) {
      auto [i, j] = before.place(row, t);
      tokens.insert({i, j});
      slots.insert({row.destinations[t]});
      steps.insert({row.bufferRow, t});
    }
  }
  auto check = [&](const std::string &name, const std::set<Dims> &written, size_t rank) {
    const View *is = after.find(name);
    if (Dims index; is && findChange(before.tensors.at(name), *is, index, 0, written, rank))
      report.mismatches.push_back(name + toString(index) + " changed, but no row writes it");
  };
  check("out", tokens, 2);
  check("state", slots, 1);
  check("state_scale", slots, 1);
  check("intermediate_states_buffer", steps, 2);
  check("intermediate_state_scales", steps, 2);
}

} // namespace lanewise::reference
