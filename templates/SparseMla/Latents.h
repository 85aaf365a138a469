#pragma once

#include "templates/SparseMla/Pieces.h"

namespace lanewise {

/// How many tiles of `cols` places a piece has: the original source's, then the compressed one's.
Val tilesOf(const Piece &piece, int cols);

/// Fills `Pieces::lostLatent`, where a kernel has one. All of a block's `threads` take part.
void fillLostLatent(KernelBuilder &k, const Pieces &pieces, int threads);

/// One tile of a piece's latents: which key each column is, and where that key lies.
class LatentTile {
public:
  LatentTile(KernelBuilder &k, const Pieces &pieces, const Piece &piece, int cols,
             const Val &index);

  /// A key that is not seen is not read, and its row of the buffer is zeros. One whose page is
  /// outside the cache gives NaN where there are roles. Elsewhere, ask `isLost`.
  void gather(const Val &buffer) const;
  Val isLost(const Val &col) const { return latentOf(col).lost; }

  /// Whether every column is surely seen.
  Val isFull() const;
  /// Whether it has places of both sources.
  Val isMixed() const;
  /// The column's `kv` as mods know it, or -1 if it is not seen. That costs far less in a tile that
  /// is known not to be `mixed`.
  Val kv(const Val &col, bool mixed) const;

private:
  struct Key {
    Val compressed;
    Val index; ///< Within its source. If it is not seen, that of another key, which is.
    Val seen;
  };

  struct Latent {
    Val address;
    Val seen, lost; ///< Not both: a lost key would be seen, but its page is outside the cache.
  };

  /// A column's latent, or with `scales` a quantised one's first scale.
  Latent latentOf(const Val &col, bool scales = false) const;
  void gatherQuantised(const Val &buffer, const lw::QuantisedLatent &format) const;

  Key key(const Val &col, bool mixed) const;
  /// The value of a formula in which {0} stands for the source's name.
  Val argument(const Val &compressed, const char *formula, mlir::Type type) const;
  Val isListed(const Val &compressed) const;

  KernelBuilder &k;
  const Pieces &pieces;
  const Piece &piece;
  int cols;
  Val begin; ///< The tile's first place among the piece's.
};

} // namespace lanewise
