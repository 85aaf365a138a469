#pragma once

#include "compiler/Frontend/Spec.h"
#include "tools/reference/View.h"

#include <algorithm>
#include <map>
#include <string>

namespace lanewise::reference {

using Views = std::map<std::string, View>;
using Scalars = std::map<std::string, Number>;

/// One query row, and what a mod may know of its sequence.
struct Row {
  int64_t b = 0, h = 0, q = 0;
  int64_t qLen = 0, kvLen = 0;
  int64_t qStart = 0, kvStart = 0;
};

/// The keys [first, last) that the built-in masks keep.
std::pair<int64_t, int64_t> builtInRange(const Spec &spec, const Row &row);

/// The spec, with `scalars` in place of its defaults.
Spec withScalars(Spec spec, const Scalars &scalars);

/// A launch's own integer scalar.
int64_t integerOf(const Scalars &scalars, const std::string &name, int64_t fallback);

/// The first token and the length of sequence `b` in a packed tensor of `tokens` rows.
std::pair<int64_t, int64_t> packedSpan(const View &cuSeqlens, int64_t b, int64_t tokens);

/// The arguments of one call of any op, which must agree with the spec as a launch requires.
class CallArguments {
public:
  /// `scalars` overrides the spec's defaults.
  CallArguments(Spec stated, Views given, const Scalars &scalars)
      : spec(withScalars(std::move(stated), scalars)), tensors(std::move(given)) {}
  CallArguments(const CallArguments &) = delete;

  /// Null when the call has no such tensor.
  const View *find(const std::string &name) const;

  Spec spec; ///< Its scalars have this call's values.
  Views tensors;
};

/// Those of an op whose work is the rows of a batch of queries.
class RowCall : public CallArguments {
public:
  using CallArguments::CallArguments;

  int64_t rowCount() const { return firstRows.back(); }
  /// The index of batch row `b`'s first row.
  int64_t firstRow(int64_t b) const { return firstRows[b]; }

  int64_t batch = 0, qHeads = 0;
  int64_t qSize = 0; ///< The tokens along the queries' axis.

protected:
  int64_t batchOf(int64_t row) const {
    return std::ranges::upper_bound(firstRows, row) - firstRows.begin() - 1;
  }

  Dims firstRows = {0};
};

/// The arguments of one attention or append call. This is the only part of the reference that knows
/// where a row lies in a tensor. Lengths are read once, here, and clamped.
class Call : public RowCall {
public:
  Call(Spec stated, Views given, const Scalars &scalars = {}, const std::string &queries = "q");

  /// Rows are ordered by b, then h, then q.
  Row row(int64_t index) const;
  /// Batch row `b`, at h = q = 0.
  const Row &sequence(int64_t b) const { return sequences[b]; }
  /// Every query with every key of its sequence, masked or not.
  double scoreCount() const;
  /// The first key that is not behind the window of every query of batch row `b`.
  int64_t firstLiveKey(int64_t b) const;
  int64_t kvHeadOf(const Row &row) const { return row.h / (qHeads / kvHeads); }

  /// A row's vector in a tensor that is laid out as the queries are. Its elements are adjacent.
  std::byte *token(const View &tensor, const Row &row) const;
  /// A key's vector in `k` or `v`. Null when its page is outside the cache.
  std::byte *slot(const View &cache, int64_t b, int64_t kvHead, int64_t kv) const;
  const std::byte *query(const Row &row) const { return token(*q, row); }
  std::byte *out(const Row &row) const { return token(tensors.at("out"), row); }
  /// Null when the call has no such tensor.
  std::byte *lse(const Row &row, const std::string &name = "lse") const;
  /// What the stored elements of the cache "k" or "v" are multiplied by, at key `kv`.
  float scaleOf(const std::string &cache, int64_t b, int64_t kvHead, int64_t kv = 0) const;
  /// The same of a row's query.
  float scaleOf(const Row &row) const;

  int64_t kvHeads = 0;
  int64_t kvSize = 0; ///< The most keys that one row can have.

private:
  void readSizes();
  Row readSequence(int64_t b) const;
  /// Of an FP8 call. `start` is the sequence's first token, where the tensor is packed.
  float descale(const View &scales, int64_t b, int64_t head, std::optional<int64_t> start,
                int64_t token) const;
  std::byte *unpaged(const View &tensor, int64_t b, int64_t head, int64_t token) const;

  const View *q, *blockTable;
  std::vector<Row> sequences;
};

inline float queryScaleOf(const Call &call, const Row &row) { return call.scaleOf(row); }

} // namespace lanewise::reference
