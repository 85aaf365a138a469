#include "templates/Scan/States.h"

#include "templates/Scan/Kernels.h"
#include "templates/Scan/Tiles.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

Val isGiven(KernelBuilder &k, const std::string &tensor) {
  return k.intArgument(tensor + ".given") != 0;
}

Val columnsOf(KernelBuilder &k, const std::string &table) {
  return k.intArgument(table + ".size[1]");
}

Val entryOr(KernelBuilder &k, const std::string &table, const Val &row, const Val &column,
            const Val &fallback) {
  const Val offset =
      row.u64() * k.wideArgument(table + ".stride[0]") +
      min(column, columnsOf(k, table) - 1).u64() * k.wideArgument(table + ".stride[1]");
  return k.readIf(isGiven(k, table), k.wideArgument(table + ".address") + offset * 4, fallback);
}

Val hasSlot(KernelBuilder &k, const std::string &tensor, const Val &slot) {
  return isBelow(slot, k.intArgument(tensor + ".size[0]"));
}

} // namespace

StateSlots::StateSlots(ContentCheck &check, const Scan &scan, const ScanRow &row)
    : source(row.index), speculative(check.k.flag(false)), sound(row.sound), k(check.k),
      index(row.index) {
  if (scan.backward)
    return;
  speculative = isGiven(k, "num_accepted_tokens");
  const Val accepted =
      k.readIf(speculative, entryAddress(k, "num_accepted_tokens", index), k.i32(0));
  const Val sources = columnsOf(k, "state_batch_indices"),
            destinations = columnsOf(k, "dst_state_batch_indices");
  check.require((accepted <= sources) | (row.length == 0),
                "tensor 'num_accepted_tokens' must not pass the {} columns of "
                "'state_batch_indices', but entry {} is {}",
                {sources, index, accepted});
  check.require((!speculative) | (row.length <= destinations),
                "tensor 'dst_state_batch_indices' must have a column for each token, but has {} "
                "where row {} has {}",
                {destinations, index, row.length});
  source = entryOr(k, "state_batch_indices", index, max(accepted, 1) - 1, index);
  sound = row.sound & check.passes();
}

Val StateSlots::destination(const Val &column) const {
  return entryOr(k, "dst_state_batch_indices", index, column, source);
}

void buildScanCheck(ModuleOp variant, const Scan &scan) {
  ContentCheck::addKernel(variant, scan.target, scan.rows, [&](ContentCheck &check, const Val &at) {
    const StateSlots slots(check, scan, scan.row(check, at));
  });
}

Type StateSlice::type() const {
  using tile::Axis;
  if (!streams)
    return k.tileType(chunkSize, scan.depth);
  constexpr int run = 4;
  const int across = !scan.vFirst ? chunkSize / run : scan.depth % (8 * run) == 0 ? 8 : 4;
  const int down = chunkThreads(k.target) / across;
  tile::Layout layout;
  if (scan.vFirst)
    layout = {{{across, Axis::Col, run}, {down, Axis::Row, 1}},
              {{run, Axis::Col, 1},
               {scan.depth / run / across, Axis::Col, run * across},
               {chunkSize / down, Axis::Row, down}}};
  else
    layout = {{{across, Axis::Row, run}, {down, Axis::Col, scan.depth / down}},
              {{run, Axis::Row, 1}, {scan.depth / down, Axis::Col, 1}}};
  std::erase_if(layout.values, [](const tile::Mode &mode) { return mode.size == 1; });
  return k.tileType(layout);
}

Val StateSlice::startIn(const std::string &tensor, const Val &slot) const {
  const Val offset = slot.u64() * k.wideArgument(tensor + ".stride[0]") +
                     head.u64() * k.wideArgument(tensor + ".stride[1]") +
                     (slice * (scan.valueWidth * (scan.vFirst ? scan.keyDim : 1))).u64();
  return k.wideArgument(tensor + ".address") + offset * tile::bytesOf(scan.stateType);
}

Val StateSlice::read(const Val &start, Type element, int rows, int rowStride, int colStride) const {
  const int cols = scan.keyDim, bytes = tile::bytesOf(element);
  // A buffer makes whole rows vectors.
  if (k.target.lanes == 1 || (streams && chunkSize * scan.depth * bytes < k.target.sharedBytes)) {
    const bool down = colStride > 1;
    const int height = down ? scan.depth : chunkSize, stride = std::max(rowStride, colStride);
    const Val buffer =
        k.alloc(1, height, down ? chunkSize : scan.depth, streams ? element : k.getF32Type());
    RowSource{element, down ? rows : cols,
              [&](Val at) {
                return Access{start + (at * (stride * bytes)).u64(), at < (down ? cols : rows)};
              }}
        .gather(k, buffer);
    return k.map({down ? k.loadTransposed(buffer, type()) : k.load(buffer, type())},
                 [](const Vals &x) { return x[0].f32(); });
  }
  const Val values = k.map(type(), {}, [&](Val row, Val col, const Vals &) {
    const Val inRow = rows < chunkSize ? min(row, rows - 1) : row;
    const Val inCol = cols < scan.depth ? min(col, cols - 1) : col;
    const Val address =
        start + inRow.i64() * (rowStride * bytes) + inCol.i64() * (colStride * bytes);
    return Vals{select((inRow == row) & (inCol == col), k.read(address, element).f32(), 0.0)};
  })[0];
  if (rows < chunkSize || cols < scan.depth)
    k.sync(); // The padding has read elements that other threads may go on to write.
  return values;
}

Val StateSlice::load(const std::string &tensor, const Val &slot, const Val &sound) const {
  Var state =
      k.map(type(), {}, [&](Val, Val, const Vals &) { return Vals{select(sound, 0.0, NAN)}; })[0];
  k.when(sound & hasSlot(k, tensor, slot), [&] {
    state = read(startIn(tensor, slot), scan.stateType, scan.valueWidth,
                 scan.vFirst ? scan.keyDim : 1, scan.vFirst ? 1 : scan.valueDim);
  });
  return state;
}

/// A map finds a thread's addresses as one base plus constants, so they take no registers.
void StateSlice::scatter(const Val &state, const Val &start) const {
  const int bytes = tile::bytesOf(scan.stateType);
  const Val places = k.map(type(), {}, [&](Val row, Val col, const Vals &) {
    return Vals{start + row.i64() * bytes + col.i64() * (scan.valueDim * bytes)};
  })[0];
  auto op = k.make<tile::StoreOp>(state, places, scan.stateType, scan.keyDim);
  k.inBlock(op.getBody(), {k.getI32Type(), k.getI32Type(), k.getI64Type()}, [&](const Vals &at) {
    k.make<tile::YieldOp>(
        valuesOf({at[2], scan.valueWidth < chunkSize ? at[0] < scan.valueWidth : k.flag(true)}));
  });
}

void StateSlice::store(const Val &state, const std::string &tensor, const Val &slot,
                       const Val &sound) const {
  const int rows = scan.vFirst ? scan.valueWidth : scan.keyDim;
  const int stride = (scan.vFirst ? scan.keyDim : scan.valueDim) * tile::bytesOf(scan.stateType);
  k.when(sound & hasSlot(k, tensor, slot), [&] {
    const Val start = startIn(tensor, slot);
    if (!scan.vFirst && k.target.lanes > 1 && !streams)
      return scatter(state, start);
    const Val stored = scan.vFirst ? state : k.transpose(state);
    const bool padded = rows < tile::shapeOf(stored.type()).row;
    k.store(stored, scan.stateType, scan.vFirst ? scan.keyDim : scan.valueWidth, [&](Val at) {
      return Access{start + at.i64() * stride, padded ? at < rows : k.flag(true)};
    });
  });
}

} // namespace lanewise
