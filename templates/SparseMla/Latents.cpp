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

void fillLostLatent(KernelBuilder &k, const Pieces &pieces, int threads) {
  if (!pieces.hasLostLatent())
    return;
  // All ones are NaN in every float type.
  const int words = pieces.q.cols * tile::bytesOf(pieces.q.element) / 4;
  k.forRange(k.threadId(), words, threads,
             [&](Val word) { k.write(pieces.lostLatent(k) + (word * 4).u64(), k.i32(-1)); });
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

LatentTile::Latent LatentTile::latentOf(const Val &col, bool scales) const {
  const Type word = k.getI32Type();
  const Type wide = k.getI64Type();
  const lw::CacheLayout layout = pieces.reach.layout;
  const lw::QuantisedLatent *format = pieces.quantised;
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
    offset = outer.u64() * source("{0}_kv.stride[0]", wide);
    if (!format)
      offset = offset + token.u64() * source("{0}_kv.stride[1]", wide);
    else if (!scales || format->rowHasScales())
      offset =
          offset + token.u64() * format->rowBytes + (scales ? format->cols - format->plainCols : 0);
    else
      offset = offset + source("{0}_kv.size[1]", wide) * format->rowBytes +
               token.u64() * (format->tokenBytes - format->rowBytes);
  }
  const Val address =
      source("{0}_kv.address", wide) + offset * (format ? 1 : tile::bytesOf(pieces.q.element));
  return {address, at.seen & inCache, at.seen & !inCache};
}

void LatentTile::gatherQuantised(const Val &buffer, const lw::QuantisedLatent &format) const {
  constexpr int plainCols = lw::QuantisedLatent::plainCols, exponentShift = 23, nanExponent = 255;
  const int run = k.target.lanes == 1 ? plainCols : 8, narrowCols = format.cols - plainCols;
  tile::GatherOp plain = k.gather(buffer, pieces.q.element, run, [&](Val key, Val col) {
    const Latent latent = latentOf(key);
    return Access{latent.address + format.plainOffset + (col * 2).u64(), latent.seen};
  });
  plain.setFirstCol(narrowCols);
  plain.setCols(plainCols);
  k.gather(buffer, k.getType<Float8E4M3FNType>(), run, [&](Val key, Val col) {
     const Latent latent = latentOf(key);
     // A key that is not seen takes its scale from an address that is always there.
     const Val scales =
         select(latent.seen, latentOf(key, /*scales=*/true).address, k.wideArgument("q.address"));
     const Val index = (col / format.scaledCols).u64();
     Val scale;
     if (format.rowHasScales()) {
       scale = k.read(scales + index * 4, k.getF32Type());
     } else {
       const Val exponent = k.read(scales + index, k.getI8Type()).u64().i32();
       scale = select(exponent == nanExponent, -1, exponent << exponentShift).as(k.getF32Type());
     }
     return Access{.address = latent.address + col.u64(),
                   .valid = latent.seen,
                   .scale = select(latent.seen, scale, select(latent.lost, NAN, 0.0))};
   }).setCols(narrowCols);
}

void LatentTile::gather(const Val &buffer) const {
  if (pieces.quantised)
    return gatherQuantised(buffer, *pieces.quantised);
  gatherRows(k, buffer, pieces.q, [&](Val col) -> Access {
    const Latent latent = latentOf(col);
    if (!k.target.roles || !pieces.hasLostLatent())
      return {latent.address, latent.seen};
    return {select(latent.lost, pieces.lostLatent(k), latent.address), latent.seen | latent.lost};
  });
}

} // namespace lanewise
