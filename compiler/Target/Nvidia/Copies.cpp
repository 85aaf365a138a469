#include "compiler/Target/Nvidia/Lowering.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

using tile::Swizzle;

/// The threads that share a row of an accumulator.
constexpr int quad = 4;

} // namespace

void NvidiaLowering::lower(tile::TmaLoadOp op) {
  const Swizzle buffer = swizzleOf(op.getBuffer());
  const int panelCols = Swizzle::panelBytes / tile::bytesOf(op.getBuffer().getType().getElement());
  const Val full = stageOf(op.getPipeline(), op.getTurn()).full;
  e.when(leader(), [&] {
    e.make<ptx::MbarrierExpectOp>(full,
                                  scalar(op.getRows()) * (buffer.panels() * Swizzle::panelBytes));
    for (int panel = 0; panel < buffer.panels(); ++panel) {
      Vals at = scalars(op.getCoordinates());
      at[0] = at[0] + panel * panelCols;
      e.make<ptx::TmaLoadOp>(scalar(op.getBuffer()) + (panel * buffer.panelStride() +
                                                       op.getFirstRow() * Swizzle::panelBytes),
                             full, scalar(op.getMap()), valuesOf(at),
                             /*own_block=*/target.name != "sm_90a");
    }
  });
}

Val NvidiaLowering::matrixOffset(const tile::Layout &layout, bool transposed,
                                 const Val &col) const {
  const auto [height, width] = layout.shape();
  const Swizzle buffer{height, 2 * width};
  const int down = (transposed ? width : height / bandsOf(layout)) / 16;
  const Val lane = thread % lanes;
  const Val firstRow = (down * lanes == layout.threadCount() ? warp : warp % down) * 16;
  return transposed ? buffer.offset(lane / 16 * 8 + lane % 8 + col, (firstRow + (lane & 8)) * 2)
                    : buffer.offset(firstRow + lane % 16, lane / 16 * 16 + 2 * col);
}

/// Where the layout is a matmul's left operand or its transpose, each ldmatrix brings 16 columns of
/// the warp's 16 rows.
Vals NvidiaLowering::readTile(const Val &base, const tile::Layout &layout, Type element) {
  const bool transposed = layout.runAlong(tile::Axis::Row) > 1;
  const tile::Layout operand = transposed ? layout.transposed() : layout;
  const int cols = operand.shape().col;
  if (tile::bytesOf(element) != 2 || groupsAcross(operand, /*operand=*/true) == 0 ||
      cols % 16 != 0 || bandsOf(operand) > 1)
    return GpuLowering::readTile(base, layout, element);

  Vals values;
  for (int col = 0; col < cols; col += 16) {
    const Val offset = matrixOffset(layout, transposed, e.i32(col));
    auto load =
        e.make<ptx::LdMatrixOp>(SmallVector<Type>(4, e.getI32Type()), base + offset, transposed);
    for (const Val &word : e.wrapAll(load.getResults()))
      values.append({extract(word, 0, element), extract(word, 1, element)});
  }
  return values;
}

void NvidiaLowering::writeTile(const Val &base, const tile::Layout &layout, int bytes,
                               const Vals &parts) {
  const bool transposed = layout.runAlong(tile::Axis::Row) > 1;
  const tile::Layout result = transposed ? layout.transposed() : layout;
  const auto [rows, cols] = result.shape();
  const int across = groupsAcross(result), bands = bandsOf(result);
  if (!isSm90OrLater(target) || bytes != 2 || across == 0 || cols % (16 * across) != 0 ||
      (transposed && bands > 1))
    return GpuLowering::writeTile(base, layout, bytes, parts);

  const Vals words = parts[0].type().isInteger(32) ? parts : join(parts, e.getI32Type());
  const Val firstCol = across == 1 ? e.i32(0) : warp / (rows / bands / 16) * (cols / across);
  const Val first = base + matrixOffset(layout, transposed, firstCol);
  for (int col = 0; col < cols / across; col += 16) {
    // What follows from the first address takes no register of its own in a loop.
    const Val address = transposed || across > 1
                            ? base + matrixOffset(layout, transposed, firstCol + col)
                            : beyond({rows, 2 * cols}, first, 0, 2 * col);
    for (int band = 0; band < bands; ++band)
      e.make<ptx::StMatrixOp>(address + band * rows / bands * Swizzle::panelBytes,
                              valuesOf(ArrayRef(words).slice((band * cols / across + col) / 4, 4)),
                              transposed);
  }
}

void NvidiaLowering::lower(tile::PickOp op) {
  const int bytes = tile::bytesOf(op.getType().getElementType());
  const int64_t count = op.getType().getNumElements() * bytes / 4;
  const Val offset =
      swizzleOf(op.getBuffer()).offset(scalar(op.getRow()), scalar(op.getCol()) * bytes);
  auto load = e.make<ptx::LoadOp>(SmallVector<Type>(count, e.getI32Type()),
                                  scalar(op.getBuffer()) + offset);
  const Val words =
      e.fold<vector::FromElementsOp>(VectorType::get({count}, e.getI32Type()), load.getResults());
  define(op, {e.fold<vector::BitCastOp>(op.getType(), Value(words))});
}

/// `row` holds this thread's values of one row: two adjacent columns in every eight.
void NvidiaLowering::storeRow(tile::StoreOp op, const Vals &row, const Val &address,
                              const Val &valid) {
  // Groups that share a row each store all their columns.
  const int cols = std::min(static_cast<int>(op.getCols()), quad * static_cast<int>(row.size()));
  const Val place = thread % quad;
  // Constant offsets come last, so that they fold into the instructions.
  const Val first = address + (place * (cols == 1 ? 0 : op.getElement().isF32() ? 8 : 16)).u64();
  auto storeIf = [&](const Val &condition, int offset, ArrayRef<Val> values) {
    e.when(condition, [&] { e.make<ptx::StoreOp>(first + offset, valuesOf(values)); });
  };
  if (cols == 1)
    return storeIf(valid & (place == 0), 0, row);
  if (op.getElement().isF32())
    return e.when(valid, [&] {
      for (int col = 0; col < cols; col += 8)
        storeIf(e.flag(true), col * 4, ArrayRef(row).slice(col / 4, 2));
    });

  // The four threads transpose their words, so that each stores 16 adjacent bytes.
  Vals words = pack(row, op.getElement());
  words.resize(llvm::alignTo(words.size(), quad), e.i32(0));
  for (int col = 0; col < cols; col += 8 * quad) {
    const MutableArrayRef<Val> block = MutableArrayRef(words).slice(col / 8, quad);
    for (const int bit : {1, 2}) {
      const Val upper = (place & bit) != 0;
      for (const int low : {0, 3 - bit}) {
        const Val got = exchange(select(upper, block[low], block[low | bit]), bit);
        block[low] = select(upper, got, block[low]);
        block[low | bit] = select(upper, block[low | bit], got);
      }
    }
    storeIf(col + 8 * quad <= cols ? valid : valid & (place < (cols - col) / 8), col * 2, block);
  }
}

/// `row` holds one column in every 8 of the warp's 16 in every 64, so each is stored by itself.
void NvidiaLowering::storeSwappedRow(tile::StoreOp op, const Vals &row, const Val &address,
                                     const Val &valid) {
  const int bytes = tile::bytesOf(op.getElement());
  const Val firstCol = warp * 16 + thread % lanes / quad;
  const Val first = address + (firstCol * bytes).u64();
  e.when(op.getCols() == 1 ? valid & (firstCol == 0) : valid, [&] {
    for (int i = 0; std::cmp_less(i, row.size()); ++i) {
      const int col = i / 2 * target.groupRows + i % 2 * 8;
      const Val value =
          bytes == 4 ? row[i] : pack({row[i], row[i]}, op.getElement())[0].to(e.getI16Type());
      e.when(firstCol < static_cast<int>(op.getCols()) - col,
             [&] { e.make<ptx::StoreOp>(first + col * bytes, valuesOf({value})); });
    }
  });
}

void NvidiaLowering::lower(tile::StoreOp op) {
  if (op.getAdd())
    return addEach(op, target.tma ? 2 : 1,
                   [&](const Val &at, ArrayRef<Val> x) { e.make<ptx::AddOp>(at, valuesOf(x)); });
  const bool swapped = isSwapped(op.getInput()) && !op.scatters();
  if (!swapped && !storesWholeRuns(op))
    return storeEach(op);
  const tile::Layout &layout = layoutOf(op.getInput());
  const tile::Layout rows = layout.perRow();
  const auto [firstRow, firstCol] = originOf(layout);
  const Val groupOffset = (firstCol / 8 * (8 * tile::bytesOf(op.getElement()))).u64();
  Unroller unroller(e, op.getBody(), outer);
  for (int slot = 0; slot < rows.valueCount(); ++slot) {
    const tile::Coord at = rows.ofValue(slot);
    Vals row;
    for (auto [value, element] : llvm::enumerate(partsOf(op.getInput())))
      if (layout.ofValue(static_cast<int>(value)).row == at.row)
        row.push_back(element);
    const Vals where = unroller.build(at, {{firstRow + at.row, true, false}});
    if (swapped)
      storeSwappedRow(op, row, where[0], where[1]);
    else
      storeRow(op, row, where[0] + groupOffset, where[1]);
  }
}

} // namespace lanewise
