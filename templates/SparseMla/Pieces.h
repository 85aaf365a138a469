// Runs a sparse MLA from its plan: a core's pieces, their partial results, and the merge.
//
// Only a core's first piece and its last can be parts of a cut query block, so a core has two slots
// for partial results. The workspace holds the slots' values, a latent of NaN if the caches are
// paged, the slots' LSEs and any statistics, and then the plan.
#pragma once

#include "templates/Kit/Merging/Combine.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/SparseMla/Cuts.h"

namespace lanewise {

/// One query block, against the places from `begin` up to `end` of each source.
struct Piece : Work {
  Val q;
  PerSource<Val> start, begin, end;
  PerSource<Visible> visible;
  Val turn;    ///< Counts its gang's runs of blocks in the sequence.
  Val skipped; ///< The block's rows before its own, where a kernel takes them a few at a time.
  Val sound;   ///< Whether the lengths of its sequence and its lists lie in their tensors.
};

class Pieces {
public:
  explicit Pieces(lw::SparseMlaOp op);

  Formula grid() const { return hasWork + " ? " + cuts.cores + " : 0"; }
  Formula workspaceBytes() const;

  void buildPlanner(mlir::ModuleOp variant, const Target &target) const;
  /// Builds the loop over this block's pieces.
  void forEach(KernelBuilder &k, llvm::function_ref<void(const Piece &)> body) const;
  /// Where the partial result of a piece's row `index` goes.
  RowResult part(KernelBuilder &k, const Piece &piece, const Val &index) const;
  /// Likewise, one of its statistics.
  Val statistic(KernelBuilder &k, const Piece &piece, const Val &index, size_t which) const {
    return statisticBeside(part(k, piece, index), which);
  }
  /// What a key reads whose page is outside the cache. Every block fills it before its roles start.
  bool hasLostLatent() const { return reach.layout == lw::CacheLayout::Paged && !quantised; }
  Val lostLatent(KernelBuilder &k) const { return k.wideArgument("workspace + " + lostOffset); }
  void buildMerge(mlir::ModuleOp variant, const Target &target) const;

  Reach reach;
  RowTensor q, out, lse;
  std::vector<RowTensor> statistics; ///< None, or those of `lw::statisticNames`.
  const lw::QuantisedLatent *quantised;

private:
  Work workOf(KernelBuilder &k, const MlaSequence &sequence, const Val &block) const;
  /// Of the key blocks from `first` up to `last`.
  Piece pieceOf(ContentCheck &check, const MlaSequence &sequence, const Val &block, Val first,
                Val last) const;
  RowResult slot(KernelBuilder &k, const Val &number, const Val &index) const;

  static Val statisticBeside(const RowResult &part, size_t which) {
    return part.lse + 4 * (which + 1);
  }
  void mergeStatistics(KernelBuilder &k, const Work &work, const Val &index, const Val &parts,
                       llvm::function_ref<RowResult(Val)> part) const;
  int lseBytes() const { return 4 * static_cast<int>(1 + statistics.size()); }

  Formula hasWork, slotRows;
  Formula lostOffset, lseOffset, planOffset;
  Cuts cuts;
};

} // namespace lanewise
