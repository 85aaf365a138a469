#include "templates/Scan/Tiles.h"

using namespace mlir;

namespace lanewise {

Val ScanTiles::map(ArrayRef<Val> inputs, Formula2D body) const {
  return k.map(inputs[0].type(), inputs, [&](Val row, Val col, const Vals &stored) {
    return Vals{body(row, col, llvm::map_to_vector<4>(stored, std::mem_fn(&Val::f32)))};
  })[0];
}

Val ScanTiles::times(const Val &tile, const Val &factor) const {
  return map({tile, factor}, [](Val, Val, const Vals &x) { return x[0] * x[1]; });
}

Val ScanTiles::plus(const Val &tile, const Val &term) const {
  return map({tile, term}, [](Val, Val, const Vals &x) { return x[0] + x[1]; });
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

void ScanTiles::storeTransposed(const Val &tile, const Val &buffer, const RowSource &rows) const {
  if (k.target.lanes == 1)
    return rows.store(k, k.transpose(tile));
  share(tile, buffer);
  rows.store(k,
             map({k.loadTransposed(buffer, square)}, [](Val, Val, const Vals &x) { return x[0]; }));
}

Val ScanTiles::decayBetween(ArrayRef<Val> logs) const {
  return k.map(square, logs, [](Val row, Val col, const Vals &x) {
    return Vals{select(col <= row, exp2((x[0] - x[2]) + (x[1] - x[3])), 0.0)};
  })[0];
}

Val ScanTiles::decayOver(const Val &logs, function_ref<Val(Val, Val)> spans) const {
  const Val chosen = k.map(square, {}, [&](Val row, Val col, const Vals &) {
    return Vals{select(spans(row, col), 1.0, 0.0)};
  })[0];
  return k.map({product(k.convert(chosen, scan.fine), logs)},
               [](const Vals &x) { return exp2(x[0]); });
}

Val ScanTiles::decayFromStart(const Val &logs) const {
  return decayOver(logs, [](Val own, Val other) { return other <= own; });
}

Val ScanTiles::decayToEnd(const Val &logs) const {
  return decayOver(logs, [](Val own, Val other) { return other > own; });
}

Val ScanTiles::decayToMiddle(const Val &logs, const Val &level) const {
  const Val half = 1 << level;
  return decayOver(logs, [&](Val own, Val other) {
    const Val middle = (own | half) & -half;
    const Val first = min(own + 1, middle), end = max(own + 1, middle);
    return isBelow(other - first, end - first);
  });
}

} // namespace lanewise
