#pragma once

#include "compiler/Frontend/Spec.h"
#include "tools/reference/View.h"

#include <map>
#include <string>

namespace lanewise::reference {

using Views = std::map<std::string, View>;
using Scalars = std::map<std::string, Number>;

/// One query row, and what a mod may know of its sequence.
struct Row {
  int64_t b = 0, h = 0, q = 0;
  int64_t qLen = 0, kvLen = 0;
};

/// The arguments of one attention call, which must agree with the spec as a launch requires. This
/// is the only part of the reference that knows where a row lies in a tensor.
class Call {
public:
  /// `scalars` overrides the spec's defaults.
  Call(Spec stated, Views given, const Scalars &scalars = {});

  int64_t rowCount() const { return batch * qHeads * qLen; }
  /// Rows are ordered by b, then h, then q.
  Row row(int64_t index) const;

  /// `kv_lens[b]` as given, which may lie outside [0, kvSize]; `Row::kvLen` is clamped.
  int64_t statedKvLen(int64_t b) const;
  /// The keys [first, last) that the built-in masks keep.
  std::pair<int64_t, int64_t> builtInRange(const Row &row) const;
  int64_t kvHeadOf(const Row &row) const { return row.h / (qHeads / kvHeads); }

  /// The first element of a vector whose elements are adjacent.
  const std::byte *query(const Row &row) const { return vector(*q, row.b, row.h, row.q); }
  const std::byte *key(const Row &row, int64_t kv) const {
    return vector(*k, row.b, kvHeadOf(row), kv);
  }
  const std::byte *value(const Row &row, int64_t kv) const {
    return vector(*v, row.b, kvHeadOf(row), kv);
  }
  std::byte *out(const Row &row) const { return vector(tensors.at("out"), row.b, row.h, row.q); }
  /// Null when the call has no such tensor.
  std::byte *lse(const Row &row) const;
  const View *find(const std::string &name) const;

  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  Spec spec; ///< Its scalars have this call's values.
  Views tensors;
  int64_t batch = 0, qHeads = 0, kvHeads = 0, qLen = 0, kvSize = 0;

private:
  std::byte *vector(const View &tensor, int64_t b, int64_t head, int64_t token) const;

  const View *q, *k, *v, *kvLens;
};

} // namespace lanewise::reference
