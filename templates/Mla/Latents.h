#pragma once

#include "templates/Mla/Pieces.h"

namespace lanewise {

/// How many tiles of `cols` places a piece has. No tile mixes the two sources.
Val tilesOf(const Piece &piece, int cols);

/// One tile of a piece's latents: which key each column is, and where that key lies.
class LatentTile {
public:
  LatentTile(KernelBuilder &k, const Pieces &pieces, const Piece &piece, int cols,
             const Val &index);

  /// A key that is not seen is not read, and its row of the buffer is zeros.
  void gather(const Val &buffer) const;

  /// Whether every column is surely seen.
  Val isFull() const { return !listed & (end - begin >= cols); }
  /// The column's `kv` as mods know it, or -1 if it is not seen.
  Val kv(const Val &col) const;

private:
  /// What `of` gives for this tile's source.
  Val own(llvm::function_ref<Val(size_t)> of) const { return select(compressed, of(1), of(0)); }
  /// The value of a formula in which {0} stands for the source's name.
  Val argument(const char *formula, mlir::Type type) const;
  /// The key within its source, and whether it is seen.
  std::pair<Val, Val> key(const Val &col) const;

  KernelBuilder &k;
  const Pieces &pieces;
  const Piece &piece;
  int cols;
  Val compressed;
  Val begin, end;  ///< The tile's first place, and the end of the piece's places.
  Val first, keys; ///< The keys that may be seen.
  Val listed, list;
};

} // namespace lanewise
