#include "tools/reference/Faults.h"

#include "tools/reference/Compare.h"

namespace lanewise::reference {
namespace {

using std::to_string;

std::string findBadOffset(const Call &call, const std::string &name, int64_t tokens) {
  const View *offsets = call.find(name);
  return offsets ? reference::findBadOffset(name, *offsets, tokens) : "";
}

} // namespace

std::string describeEntry(const std::string &name, const View &tensor, int64_t i) {
  return name + "[" + to_string(i) + "] is " + to_string(tensor.integer({i}));
}

std::string describePage(const std::string &name, const View &table, int64_t b, int64_t column,
                         int64_t pages) {
  return name + "[" + to_string(b) + ", " + to_string(column) + "] is " +
         to_string(table.integer({b, column})) + ", outside the cache's " + to_string(pages) +
         " pages";
}

std::string findBadOffset(const std::string &name, const View &offsets, int64_t tokens) {
  for (int64_t i = 0; i < offsets.shape[0]; ++i) {
    int64_t offset = offsets.integer({i});
    if (offset < 0 || offset > tokens)
      return describeEntry(name, offsets, i) + ", outside [0, " + to_string(tokens) +
             "], the tokens of its tensor";
    if (i > 0 && offset < offsets.integer({i - 1}))
      return describeEntry(name, offsets, i) + ", so it falls from the " +
             to_string(offsets.integer({i - 1})) + " before it";
  }
  return "";
}

std::string findBadOffset(const Call &call) {
  std::string fault = findBadOffset(call, "cu_seqlens_q", call.qSize);
  return fault.empty() ? findBadOffset(call, "cu_seqlens_kv", call.kvSize) : fault;
}

std::string findBadLength(const Call &call) {
  const View *lengths = call.find("kv_lens");
  for (int64_t b = 0; lengths && b < call.batch; ++b)
    if (lengths->integer({b}) != call.sequence(b).kvLen)
      return describeEntry("kv_lens", *lengths, b) + ", outside [0, " + to_string(call.kvSize) +
             "]" +
             (call.spec[key::pageSize] ? ", the keys that a row of the block table holds" : "");
  return "";
}

std::string findBadPage(const Call &call,
                        const std::function<std::pair<int64_t, int64_t>(int64_t)> &used) {
  if (!call.spec[key::pageSize])
    return "";
  const View &table = call.tensors.at("block_table");
  int64_t pages = call.tensors.at("k").shape[0], pageSize = *call.spec[key::pageSize];
  for (int64_t b = 0; b < call.batch; ++b) {
    auto [first, last] = used(b);
    for (int64_t entry = first / pageSize; first < last && entry * pageSize < last; ++entry)
      if (int64_t page = table.integer({b, entry}); page < 0 || page >= pages)
        return describePage("block_table", table, b, entry, pages);
  }
  return "";
}

bool checkIndices(const Call &call, CheckReport &report) {
  auto liveKeys = [&](int64_t b) {
    const Row &row = call.sequence(b);
    return std::pair(call.firstLiveKey(b), row.qLen == 0 ? 0 : row.kvLen);
  };
  const bool badLength = noteFault(report, findBadLength(call));
  return !noteFault(report, findBadOffset(call)) &&
         !noteFault(report, findBadPage(call, liveKeys)) && !badLength;
}

} // namespace lanewise::reference
