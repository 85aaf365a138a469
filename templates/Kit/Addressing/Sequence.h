// Where a launch's sequences and their rows lie, in every layout. No address given here leaves its
// tensor, whatever the index tensors hold.
#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Ir/ContentCheck.h"

namespace lanewise {

class Ring;

/// A tensor of rows, each named by a batch row (or a page), a head and a token.
struct RowTensor {
  static constexpr int noAxis = -1;

  std::string name;
  mlir::Type element;
  int cols;
  int batchAxis, headAxis, tokenAxis; ///< A packed tensor has no batch axis.

  Formula otherTokens = {}; ///< If given, it stands for the count of tokens.
  /// Of a slice: where its `cols` columns start, among how many.
  Val firstCol = {};
  int allCols = 0;

  /// `count` of the columns, from `first` on. With as many as there are, it is the tensor itself.
  RowTensor slice(const Val &first, int count) const;

  Formula batches() const { return size(batchAxis); }
  Formula heads() const { return size(headAxis); }
  Formula tokens() const { return otherTokens.empty() ? size(tokenAxis) : otherTokens; }

  Val address(KernelBuilder &k, const Val &batch, const Val &head, const Val &token) const;
  /// Copies the rows from `token` on into `buffer`, by TMA: into all of it, or into its part `part`
  /// of so many `parts`.
  void tmaLoad(KernelBuilder &k, const Ring &ring, const Val &buffer, const Val &batch,
               const Val &head, const Val &token, int part = 0, int parts = 1) const;

private:
  Formula size(int axis) const;
  Formula byteStride(int axis) const;
};

/// How an op lays its tensors out.
struct Geometry {
  template <typename Op> static Geometry of(Op op) {
    return {op.getDtype(), op.getKvDtype().value_or(op.getDtype()), op.getLayout(),
            static_cast<int>(op.getPageSize().value_or(0))};
  }

  bool packed() const { return layout == lw::Layout::Packed; }
  bool paged() const { return pageSize > 0; }
  /// Whether an aligned tile of keys is a part of one page, or a few whole ones.
  bool pagesSuitTiles(int cols) const {
    return pageSize % cols == 0 || (pageSize % 16 == 0 && cols % pageSize == 0);
  }
  bool quantised() const { return kvDtype != dtype; }
  /// A tensor laid out as Q is, and one laid out as K and V are.
  RowTensor likeQueries(std::string name, int cols) const;
  RowTensor likeCache(std::string name, int cols) const;

  mlir::Type dtype, kvDtype;
  lw::Layout layout;
  int pageSize; ///< 0 where the cache is not paged.
};

struct Sequence {
  Val batch;
  Val qStart, qLen; ///< A start is the first token in a packed tensor, and otherwise 0.
  Val kvStart, kvLen;
};

class Sequences {
public:
  /// With `transposed`, all that it gives calls the keys queries, and the queries keys.
  Sequences(const Geometry &geometry, RowTensor queries, RowTensor keys, bool transposed = false)
      : geometry(geometry), queries(std::move(queries)), keys(std::move(keys)),
        transposed(transposed) {}

  Formula count() const;
  /// Of all the sequences together.
  Formula queryTokens() const;
  /// Room for each tile of so many queries: of one batch row, or packed of all the sequences, each
  /// of which starts at `firstSlot`.
  Formula tileSlots(int rows) const;
  Val firstSlot(const Sequence &sequence, int rows) const {
    return sequence.qStart / rows + sequence.batch * int{geometry.packed()};
  }
  /// The most keys that one sequence can have.
  Formula capacity() const;

  /// Reads the sequence's starts and lengths, which `check` requires to lie in the tensors. If they
  /// do not, its queries are clamped and it has no keys.
  Sequence at(ContentCheck &check, const Val &batch) const;
  Sequence at(KernelBuilder &k, const Val &batch) const;
  /// Requires the pages of the keys [first, end) to be in the cache. A `team` of threads shares
  /// them out, of which this one is `member`.
  void requirePages(ContentCheck &check, const Sequence &sequence, const Val &first, const Val &end,
                    const Val &member, int team) const;
  /// The same, with no loop, for at most `keys` keys and at least one.
  void requireFewPages(ContentCheck &check, const Sequence &sequence, const Val &first,
                       const Val &end, const Val &member, int team, int keys) const;
  /// The row of `cache` for key `kv`, which is not negative. It is not valid if its page is outside
  /// the cache; the caller sees to kv < kvLen. The capacity must not be 0.
  Access row(KernelBuilder &k, const RowTensor &cache, const Sequence &sequence, const Val &head,
             const Val &kv) const;

  /// From the tensor called `name`, which may have a scale for each sequence's kv heads.
  Val scaleOf(KernelBuilder &k, const std::string &name, const Val &batch, const Val &kvHead) const;

  /// The page of key `kv`, or past the block table's end its last.
  Val pageOf(KernelBuilder &k, const Sequence &sequence, const Val &kv) const;

private:
  Val tableEntry(KernelBuilder &k, const Sequence &sequence, const Val &column) const;
  Val pageAt(KernelBuilder &k, const Sequence &sequence, const Val &column) const;
  /// Of `count` columns of the block table, `step` apart, that stop at `last`.
  void requireColumns(ContentCheck &check, const Sequence &sequence, const Val &first,
                      const Val &last, int step, int count) const;
  /// Of the columns from `first`, in whole runs of aligned vectors. Gives the first that is left.
  Val requireRuns(ContentCheck &check, const Sequence &sequence, const Val &first, const Val &end,
                  const Val &member, int team) const;

  Geometry geometry;
  RowTensor queries, keys;
  bool transposed;
};

/// Of a dense tensor of 32-bit numbers.
Val entryAddress(KernelBuilder &k, const std::string &tensor, const Val &index);

/// The start and length of a packed sequence, clamped into `tokens`, where `check` requires them.
std::pair<Val, Val> spanOf(ContentCheck &check, const std::string &offsets, const Val &batch,
                           const Formula &tokens);
std::pair<Val, Val> spanOf(KernelBuilder &k, const std::string &offsets, const Val &batch,
                           const Formula &tokens);

/// Requires `page`, which is entry [batch, column] of `table`, to be one of the cache's `pages`.
void requirePage(ContentCheck &check, const std::string &table, const Val &batch, const Val &column,
                 const Val &page, const Val &pages);

/// The scale of one kv head of a quantised cache, from the tensor called `name`.
Val cacheScale(KernelBuilder &k, const std::string &name, const Val &kvHead);

} // namespace lanewise
