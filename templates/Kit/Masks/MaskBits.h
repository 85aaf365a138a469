#pragma once

#include "templates/Kit/Masks/Bounds.h"
#include "templates/Kit/Planning/Work.h"

namespace lanewise {

/// A mask over one tile, as words in which each thread has a bit for each of its scores of a row.
class MaskBits {
public:
  MaskBits(KernelBuilder &k, mlir::Region &mask, const Work &work, mlir::Type scores);

  /// What the bits of a tile of that shape take in memory.
  static int bytesOf(const Target &target, int rows, int cols);

  /// These set the words: from the mask, for the keys from `begin`, or from memory. Code that is
  /// not run `often` is made shorter.
  void evaluate(const Val &begin, bool often);
  void read(const Val &address);
  void write(const Val &address) const;

  /// Over the work's rows. The whole block takes part.
  Verdict verdict() const;
  /// `scores`, with -inf for those that the mask drops and those past the first `keys` columns.
  Val apply(const Val &scores, const Val &keys) const;

private:
  /// The place of a column among those of its thread.
  Val bitOf(const Val &col) const;
  Val addressOf(const Val &first, size_t word, const Val &row, const Val &thread) const;
  Val isReal(const Val &row) const { return row < work.rowEnd - work.rowBegin; }

  KernelBuilder &k;
  mlir::Region &mask;
  const Work &work;
  tile::Coord shape;
  tile::Mode across; ///< The threads that share a row.
  mlir::Type wordType;
  std::vector<Var> words;
};

} // namespace lanewise
