#include "templates/Scan/Tiles.h"

using namespace mlir;

namespace lanewise {

Val ScanTiles::map(ArrayRef<Val> inputs, Formula2D body) const {
  return k.map(inputs[0].type(), inputs, [&](Val row, Val col, const Vals &stored) {
    return Vals{body(row, col, llvm::map_to_vector<4>(stored, std::mem_fn(&Val::f32)))};
  })[0];
}

Val ScanTiles::times(const Val &tile, const Val &factor) const {
  return map({tile, factor}, [](Val, Val, const Vals &x) { return fusibleProduct(x[0], x[1]); });
}

Val ScanTiles::plus(const Val &tile, const Val &term) const {
  return map({tile, term}, [](Val, Val, const Vals &x) { return fusibleSum(x[0], x[1]); });
}

Val ScanTiles::minus(const Val &tile, const Val &term) const {
  return map({tile, term}, [](Val, Val, const Vals &x) { return fusibleSum(x[0], -x[1]); });
}

Val ScanTiles::masked(const Val &tile, function_ref<Val(Val, Val)> keeps) const {
  return k.map(tile.type(), {tile}, [&](Val row, Val col, const Vals &x) {
    return Vals{select(keeps(row, col), x[0], 0.0)};
  })[0];
}

void ScanTiles::share(const Val &tile, const Val &buffer) const {
  const Val rounded = k.convert(tile, tile::elementOf(buffer.type()));
  k.sync();
  k.put(rounded, buffer);
  k.sync();
}

Val ScanTiles::decayBetween(ArrayRef<Val> logs) const {
  return k.map(square, logs, [](Val row, Val col, const Vals &x) {
    return Vals{select(col <= row, exp2((x[0] - x[2]) + (x[1] - x[3])), 0.0)};
  })[0];
}

} // namespace lanewise
