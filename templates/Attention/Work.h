// The unit of work, a tile of queries, and the order in which blocks take those units.
#pragma once

#include "templates/Attention/Operands.h"
#include "templates/Attention/Schedule.h"

namespace lanewise {

/// What one row of a tile stands for.
struct Row {
  Val head, q;
  Val valid; ///< False in a ragged tile's padding.
};

struct Work {
  Val batch, head, kvHead;
  Val qBegin, qEnd;
  Val qLen, kvLen;
  Val qStart, kvStart; ///< The sequence's first token in its tensors.

  Row row(const Val &index) const { return {head, qBegin + index, qBegin + index < qEnd}; }

  /// The names of a mod that hold for the whole tile.
  std::array<std::pair<lw::ModArg, Val>, 5> fixedNames() const {
    return {{{lw::B, batch},
             {lw::QLen, qLen},
             {lw::KvLen, kvLen},
             {lw::QStart, qStart},
             {lw::KvStart, kvStart}}};
  }
};

/// Deals a dense batch's tiles to a persistent grid, with no workspace and no atomics.
///
/// Heads go in sections whose K and V fit in L2. Within a section tiles are sorted by position,
/// which under a causal mask is by cost. Sections run up and down in turn and end on the cheapest
/// tiles, and blocks take tiles back and forth, so that every block's costs add up alike.
class DenseOrder {
public:
  static constexpr int words = 5;

  DenseOrder(const Operands &tensors, const AttentionSchedule &schedule, const Target &target);

  Formula grid() const;
  void forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const;

  /// Work as a message of `words` integers, and back.
  static Vals pack(const Work &work);
  Work unpack(KernelBuilder &k, const Vals &message) const;

private:
  Work decode(KernelBuilder &k, const Val &index) const;

  const Operands &tensors;
  int rows;
  bool persistent;
  Formula tiles, heads, total, group, span;
};

} // namespace lanewise
