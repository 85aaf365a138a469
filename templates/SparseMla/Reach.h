// Which latents each query of a sparse MLA sees. The planner and the kernel both ask here.
#pragma once

#include "templates/Kit/Addressing/Sequence.h"
#include "templates/SparseMla/Op.h"

#include <array>

namespace lanewise {

/// Something of the original source, then of the compressed one.
template <typename T> using PerSource = std::array<T, 2>;
constexpr PerSource<const char *> sourceNames = {"ori", "cmp"};

struct MlaSequence {
  Val batch;
  Val qStart, qRows; ///< Its place in the query tensor.
  Val qLen;          ///< The rows that are used.
  PerSource<Val> start, length;
  Val fullLength; ///< The tokens behind the compressed entries, as an i64.
};

/// A query may see the keys from `first` up to `end`. It visits `count` places: those keys in
/// order, or the entries of its list.
struct Visible {
  Val first, end, count;

  Val blocks() const { return ceilDiv(count, lw::planKeys); }
};

class Reach {
public:
  explicit Reach(lw::SparseMlaOp op);
  explicit Reach(lw::SparseMlaPlanOp op);

  /// Reads the sequence's starts and lengths, and clamps them into the tensors, where `check`
  /// requires them to be.
  MlaSequence at(ContentCheck &check, const Val &batch) const;
  MlaSequence at(KernelBuilder &k, const Val &batch) const;
  /// The same for the lengths of a query's lists.
  PerSource<Visible> visible(ContentCheck &check, const MlaSequence &sequence, const Val &q) const;
  PerSource<Visible> visible(KernelBuilder &k, const MlaSequence &sequence, const Val &q) const;

  /// A tensor with a row for each query token and head.
  RowTensor likeQueries(std::string name, mlir::Type element, int cols) const;
  Formula headBlocks() const;

  lw::CacheLayout layout;
  bool packedQueries;
  Formula batches, heads;
  Formula tokens; ///< Of each sequence; packed, a bound on all together.

private:
  struct Source {
    Formula given, capacity, listed, topk;
  };

  template <typename Op> void takeMasks(Op op);
  /// The start and the length of a source, before `seqused` has a say.
  std::pair<Val, Val> extentOf(ContentCheck &check, size_t source, const Val &batch) const;

  int ratio = 1;
  std::optional<Formula> left, right;
  bool cmpCausal = false;
  PerSource<Source> sources;
};

} // namespace lanewise
