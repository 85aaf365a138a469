#include "templates/SparseMla/Latents.h"

#include "templates/Kit/Feeds/Loader.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

Val placesOf(const Piece &piece, size_t source) { return piece.end[source] - piece.begin[source]; }
Val placesOf(const Piece &piece) { return placesOf(piece, 0) + placesOf(piece, 1); }

/// What `of` gives for a key's source.
Val own(const Val &compressed, function_ref<Val(size_t)> of) {
  const Val original = of(0);
  return select(compressed, of(1), original);
}

} // namespace

Val tilesOf(const Piece &piece, int cols) { return ceilDiv(placesOf(piece), cols); }

void fillLostLatent(KernelBuilder &k, const Pieces &pieces) {
  if (pieces.reach.layout != lw::CacheLayout::Paged)
    return;
  // A block has a thread for each word, and all ones are NaN in every float type.
  const int words = pieces.q.cols * tile::bytesOf(pieces.q.element) / 4;
  k.when(k.threadId() < words,
         [&] { k.write(pieces.lostLatent(k) + (k.threadId() * 4).u64(), k.i32(-1)); });
}

LatentTile::LatentTile(KernelBuilder &k, const Pieces &pieces, const Piece &piece, int cols,
                       const Val &index)
    : k(k), pieces(pieces), piece(piece), cols(cols), begin(index * cols) {}

Val LatentTile::argument(const Val &compressed, const char *formula, Type type) const {
  return own(compressed,
             [&](size_t s) { return k.argument(llvm::formatv(formula, sourceNames[s]), type); });
}

Val LatentTile::isListed(const Val &compressed) const {
  return argument(compressed, "{0}_sparse_indices.given", k.getI32Type()) != 0;
}

Val LatentTile::isFull() const {
  const Val originals = placesOf(piece, 0);
  return (begin + cols <= placesOf(piece)) & !isListed(begin >= originals) &
         !isListed(begin + cols > originals);
}

Val LatentTile::isMixed() const {
  return (begin < placesOf(piece, 0)) & (min(begin + cols, placesOf(piece)) > placesOf(piece, 0));
}

LatentTile::Key LatentTile::key(const Val &col, bool mixed) const {
  const Val place = min(begin + col, placesOf(piece) - 1);
  const Val compressed = (mixed ? place : begin) >= placesOf(piece, 0);
  const Val within =
      place + select(compressed, piece.begin[1] - placesOf(piece, 0), piece.begin[0]);
  const Val first = own(compressed, [&](size_t s) { return piece.visible[s].first; });
  const Val keys =
      own(compressed, [&](size_t s) { return piece.visible[s].end - piece.visible[s].first; });
  const Val list = own(compressed, [&](size_t s) {
    return pieces.reach
        .likeQueries(sourceNames[s] + std::string("_sparse_indices"), k.getI32Type(), 1)
        .address(k, piece.batch, k.i32(0), piece.qStart + piece.q);
  });
  // With no list, the read is of an address that is always there.
  const Val listed = isListed(compressed);
  const Val entry =
      k.read(select(listed, list + within.u64() * 4, k.wideArgument("q.address")), k.getI32Type());
  const Val offset = select(listed, entry - first, within);
  const Val seen = (begin + col == place) & isBelow(offset, keys);
  return {compressed, first + select(seen, offset, 0), seen};
}

Val LatentTile::kv(const Val &col, bool mixed) const {
  const Key at = key(col, mixed);
  return select(at.seen, at.index + select(at.compressed, piece.kvLen, 0), -1);
}

void LatentTile::gather(const Val &buffer) const {
  const Type word = k.getI32Type();
  const Type wide = k.getI64Type();
  const lw::CacheLayout layout = pieces.reach.layout;
  gatherRows(k, buffer, pieces.q.element, pieces.q.cols, [&](Val col) {
    const Key at = key(col, /*mixed=*/true);
    auto source = [&](const char *formula, Type type) {
      return argument(at.compressed, formula, type);
    };
    Val token = at.index;
    Val inCache = k.flag(true);
    Val offset;
    if (layout == lw::CacheLayout::Packed) {
      token = token + own(at.compressed, [&](size_t s) { return piece.start[s]; });
      offset = token.u64() * source("{0}_kv.stride[0]", wide);
    } else {
      Val outer = piece.batch;
      if (layout == lw::CacheLayout::Paged) {
        const Val pageSize = source("{0}_kv.size[1]", word);
        const Val column = token / pageSize;
        const Val entry = outer.u64() * source("{0}_block_table.stride[0]", wide) + column.u64();
        outer = k.read(source("{0}_block_table.address", wide) + entry * 4, word);
        token = token - column * pageSize;
        inCache = isBelow(outer, source("{0}_kv.size[0]", word));
      }
      offset = outer.u64() * source("{0}_kv.stride[0]", wide) +
               token.u64() * source("{0}_kv.stride[1]", wide);
    }
    const Val address = source("{0}_kv.address", wide) + offset * tile::bytesOf(pieces.q.element);
    if (layout != lw::CacheLayout::Paged || k.target.synchronous)
      return Access{address, at.seen & inCache};
    return Access{select(inCache, address, pieces.lostLatent(k)), at.seen};
  });
}

} // namespace lanewise
