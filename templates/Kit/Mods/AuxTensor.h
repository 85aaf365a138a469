#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Ir/Ring.h"
#include "templates/Kit/Schedules/Guard.h"

namespace lanewise {

/// The tensor behind one `lw.aux_load`. Every address it gives lies inside that tensor.
class AuxTensor {
public:
  explicit AuxTensor(lw::AuxLoadOp load);

  /// The element as memory holds it. A double travels as its bits.
  mlir::Type storage() const;
  /// A stored element as the load's result.
  Val widen(const Val &stored) const;

  Val address(KernelBuilder &k, const Vals &indices) const;
  /// The element's place in a dense tensor of the same shape.
  Val place(KernelBuilder &k, const Vals &indices) const;
  /// Whether the load's mod is. A tile of the tensor is then the transpose of one of scores.
  bool isTransposed() const;
  /// The aligned run that starts at `indices`. One past the last axis repeats the last element.
  Access run(KernelBuilder &k, const Vals &indices) const;
  /// Holds if runs of `elements` along the last axis are aligned and never straddle its end.
  Condition isAligned(int elements) const;

  /// The axis that q indexes, if the copy engine can bring the load's tiles: kv must index the last
  /// axis, and nothing else vary within a tile.
  std::optional<size_t> tmaRowAxis() const;
  /// Holds if it can at this launch, for so many queries and keys, with no index to clamp.
  Condition suitsTma(const Formula &queries, const Formula &keys) const;
  /// Has it fill `buffer` with the tile whose first element is at `indices`.
  void tmaLoad(KernelBuilder &k, const Ring &ring, const Val &buffer, const Vals &indices,
               const Formula &queries) const;

private:
  Val clamped(KernelBuilder &k, size_t axis, const Val &index) const;
  Formula size(size_t axis) const;
  Formula stride(size_t axis) const;

  mutable lw::AuxLoadOp load;
  mutable lw::AuxOp aux;
};

/// Whether the load may vary with "b", "h", "q" or "kv".
bool variesWith(lw::AuxLoadOp load, llvm::StringRef name);

/// How many elements of `load` one copy can move when its values travel as a tile; 0 if they
/// cannot. With `guarded`, alignment that only a launch can confirm counts too.
int stagedRun(lw::AuxLoadOp load, bool guarded);

/// The aux loads in an op's mods, in order, without those of a mask's bounds.
llvm::SmallVector<lw::AuxLoadOp> auxLoadsOf(lw::Attends op);

} // namespace lanewise
