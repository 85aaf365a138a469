// Faults in a call's index tensors, which only the device sees. Each function names the first that
// it finds, or gives "".
#pragma once

#include "tools/reference/Check.h"

#include <functional>

namespace lanewise::reference {

/// "kv_lens[2] is -1".
std::string describeEntry(const std::string &name, const View &tensor, int64_t i);
/// "block_table[1, 2] is 99, outside the cache's 7 pages".
std::string describePage(const std::string &name, const View &table, int64_t b, int64_t column,
                         int64_t pages);

/// Entries of `cu_seqlens_q` or `cu_seqlens_kv` that fall, or that leave their tensor.
std::string findBadOffset(const Call &call);

/// Likewise, of the offsets into a tensor of `tokens` rows.
std::string findBadOffset(const std::string &name, const View &offsets, int64_t tokens);

/// An entry of `kv_lens` that is negative, or more than a row can hold.
std::string findBadLength(const Call &call);

/// A page outside the cache. `used(b)` gives the keys [first, last) whose pages matter.
std::string findBadPage(const Call &call,
                        const std::function<std::pair<int64_t, int64_t>(int64_t)> &used);

/// Notes the faults of an attention call, and gives whether its result is specified.
bool checkIndices(const Call &call, CheckReport &report);

} // namespace lanewise::reference
