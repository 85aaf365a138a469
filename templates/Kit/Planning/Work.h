// The unit of work, and the order in which blocks take those units.
#pragma once

#include "templates/Kit/Addressing/Operands.h"

namespace lanewise {

/// What one row of a tile stands for.
struct Row {
  Val head, q;
  Val valid; ///< False in a ragged tile's padding.
};

/// A tile of query rows against a range of keys. A sequence's rows run over its queries, and within
/// each query over `heads` heads from `head`, which share `kvHead`.
struct Work : Sequence {
  Val head, heads, kvHead;
  Val rowBegin, rowEnd;
  Val kvBegin, kvEnd;
  /// The keys are range `split` of `splits`. With more than one, row r's result is a partial one,
  /// kept at index `part + r * splits`.
  Val split, splits, part;
  Val strip; ///< Which list has its tiles, where there is a TileList.
  Val slice; ///< Of the columns, where those are too many to take at once.

  Row row(const Val &index) const {
    const Val flat = rowBegin + index;
    const Val q = flat / heads;
    return {head + (flat - q * heads), q, flat < rowEnd};
  }

  /// Where row `index` lies in a tensor that is laid out as the queries are.
  Access rowIn(KernelBuilder &k, const RowTensor &tensor, const Val &index) const {
    const Row at = row(index);
    return {tensor.address(k, batch, at.head, qStart + at.q), at.valid};
  }

  /// The names of a mod that hold for the whole tile.
  std::array<std::pair<lw::ModArg, Val>, 5> fixedNames() const {
    return {{{lw::B, batch},
             {lw::QLen, qLen},
             {lw::KvLen, kvLen},
             {lw::QStart, qStart},
             {lw::KvStart, kvStart}}};
  }
};

class WorkOrder {
public:
  virtual ~WorkOrder() = default;

  virtual Formula grid() const = 0;
  /// Builds the loop over one block's work.
  virtual void forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const = 0;

  /// Work as a message of `words` integers, and back.
  virtual int words() const = 0;
  virtual Vals pack(const Work &work) const = 0;
  virtual Work unpack(KernelBuilder &k, const Vals &message) const = 0;

  /// Runs `body` with one of the pieces of work that have this `strip`, if any has.
  virtual void atStrip(KernelBuilder &k, const Val &strip,
                       llvm::function_ref<void(const Work &)> body) const = 0;
};

/// A head, and a tile of its rows counted from the last. The ragged tile is then the first, which
/// is the cheapest under a causal mask.
struct Place {
  Val head, fromEnd;
};

/// Place `index` among `heads` times `tiles`. Heads go in `sections` of `span`, whose K and V
/// should fit in L2. Within a section tiles are sorted by position, which under a causal mask is by
/// cost. Sections run up and down in turn, and end on the cheapest tiles.
Place placeInSections(const Val &index, const Val &heads, const Val &tiles, const Val &span,
                      const Val &sections);

/// The index that follows a block's `index` when blocks take indices back and forth, which evens
/// out costs that rise or fall steadily.
Val nextBackAndForth(KernelBuilder &k, const Val &index, const Val &round);

} // namespace lanewise
