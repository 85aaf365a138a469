#include "templates/Mla/Latents.h"

#include "templates/Attention/Loader.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

Val tilesOf(const Piece &piece, size_t source, int cols) {
  return ceilDiv(piece.end[source] - piece.begin[source], cols);
}

/// Whether `value` is from 0 up to `end`.
Val isBelow(const Val &value, const Val &end) {
  return value.emitter().fold<arith::CmpIOp>(arith::CmpIPredicate::ult, value, end);
}

} // namespace

Val tilesOf(const Piece &piece, int cols) {
  return tilesOf(piece, 0, cols) + tilesOf(piece, 1, cols);
}

LatentTile::LatentTile(KernelBuilder &k, const Pieces &pieces, const Piece &piece, int cols,
                       const Val &index)
    : k(k), pieces(pieces), piece(piece), cols(cols), compressed(index >= tilesOf(piece, 0, cols)) {
  begin = own([&](size_t s) { return piece.begin[s]; }) +
          (index - select(compressed, tilesOf(piece, 0, cols), 0)) * cols;
  end = own([&](size_t s) { return piece.end[s]; });
  first = own([&](size_t s) { return piece.visible[s].first; });
  keys = own([&](size_t s) { return piece.visible[s].end; }) - first;
  listed = argument("{0}_sparse_indices.given", k.getI32Type()) != 0;
  list = own([&](size_t s) {
    return pieces.reach
        .likeQueries(sourceNames[s] + std::string("_sparse_indices"), k.getI32Type(), 1)
        .address(k, piece.batch, k.i32(0), piece.qStart + piece.q);
  });
}

Val LatentTile::argument(const char *formula, Type type) const {
  return own([&](size_t s) { return k.argument(llvm::formatv(formula, sourceNames[s]), type); });
}

std::pair<Val, Val> LatentTile::key(const Val &col) const {
  // With no list, the read is of an address that is always there.
  const Val offset = select(listed, min(begin + col, end - 1), 0).u64() * 4;
  const Val entry =
      k.read(select(listed, list, k.wideArgument("q.address")) + offset, k.getI32Type());
  const Val key = select(listed, entry, first + begin + col);
  return {key, (col < end - begin) & isBelow(key - first, keys)};
}

Val LatentTile::kv(const Val &col) const {
  const auto [index, seen] = key(col);
  return select(seen, index + select(compressed, piece.kvLen, 0), -1);
}

void LatentTile::gather(const Val &buffer) const {
  const Type word = k.getI32Type();
  const Type wide = k.getI64Type();
  const lw::CacheLayout layout = pieces.reach.layout;
  gatherRows(k, buffer, pieces.q.element, pieces.q.cols, [&](Val col) {
    auto [token, valid] = key(col);
    token = select(valid, token, first);
    Val offset;
    if (layout == lw::CacheLayout::Packed) {
      token = token + own([&](size_t s) { return piece.start[s]; });
      offset = token.u64() * argument("{0}_kv.stride[0]", wide);
    } else {
      Val outer = piece.batch;
      if (layout == lw::CacheLayout::Paged) {
        const Val pageSize = argument("{0}_kv.size[1]", word);
        const Val column = token / pageSize;
        const Val entry = outer.u64() * argument("{0}_block_table.stride[0]", wide) + column.u64();
        outer = k.read(argument("{0}_block_table.address", wide) + entry * 4, word);
        token = token - column * pageSize;
        valid = valid & isBelow(outer, argument("{0}_kv.size[0]", word));
      }
      offset = outer.u64() * argument("{0}_kv.stride[0]", wide) +
               token.u64() * argument("{0}_kv.stride[1]", wide);
    }
    return Access{argument("{0}_kv.address", wide) + offset * tile::bytesOf(pieces.q.element),
                  valid};
  });
}

} // namespace lanewise
