// The parts of random inputs that the ops over a cache share: lengths, index tensors and caches.
#pragma once

#include "tools/harness/Operation.h"

namespace lanewise::harness {

/// The names of the caches, their scales and the index tensors that a spec needs.
Names batchInputs(const Spec &spec, bool appends = false);

/// Builds a batch's tensors. The arguments must outlive it.
class BatchBuilder {
public:
  BatchBuilder(const Spec &spec, const Shape &shape, uint64_t seed, Tensors &tensors,
               bool appends = false);

  /// A random tensor that is laid out as the queries are.
  void addTokens(const std::string &name, int64_t heads, int64_t dim);
  /// Adds `batchInputs`, after the queries. The caches hold the keys that the call may read.
  void addCaches();

  int64_t longestKv() const;

private:
  void chooseLengths();
  /// Gives the pages that the cache needs.
  int64_t addBlockTable();
  void allocateCaches(const Dims &rows);
  /// Of the tensor `rows`, whose sequences have at most `tokens`; or where it is packed, that many
  /// in all.
  void addScale(const std::string &rows, int64_t heads, int64_t tokens, bool packed);
  void fillCache(const reference::Call &call, const std::string &name) const;
  Dims rowsOf(int64_t heads, int64_t length, const Dims &lengths) const;

  const Spec &spec;
  const Shape &shape;
  uint64_t seed;
  Tensors &tensors;
  bool appends;       ///< Whether the queries are new tokens, which the cache does not hold yet.
  bool uneven;        ///< Whether the rows have lengths of their own.
  Dims qLens, kvLens; ///< Empty unless `uneven`.
};

/// Each sequence's first token, then the count of them all.
Dims offsetsOf(const Dims &lengths);

/// `lengths` must be empty, or have one for each row.
void requireLengths(const std::string &name, const Dims &lengths, int64_t batch);
/// The sizes must be small enough for each row to have lengths of its own.
void requireUnevenSizes(const Shape &shape);

/// The numbers of a cache's pages, in random order. An error names `table`.
HostTensor shuffledPages(const std::string &table, int64_t pages, uint64_t seed);
/// A page outside the cache, which varies with `n`.
int64_t wildPage(int64_t pages, int64_t n);

/// Adds an i32 tensor of one axis.
void addIndices(Tensors &tensors, const std::string &name, const Dims &values);

/// Adds a dense tensor, filled with NaN. An error names it.
HostTensor &addTensor(Tensors &tensors, const std::string &name, DType dtype, const Dims &shape);

/// The shape of a user's tensor, which must have `rank` axes.
Dims shapeOf(const Tensors &tensors, const std::string &name, size_t rank);

/// Starts an error's message with the tensor's name.
HostTensor named(const std::string &name, const std::function<HostTensor()> &make);

} // namespace lanewise::harness
