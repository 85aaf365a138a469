#include "compiler/Target/Nvidia/Lowering.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

using tile::Swizzle;

/// The threads that share a row of an accumulator.
constexpr int quad = 4;

} // namespace

void NvidiaLowering::lower(tile::CopyBoxOp op) {
  const Swizzle buffer = swizzleOf(op.getBuffer());
  const int panelCols = Swizzle::panelBytes / tile::bytesOf(op.getBuffer().getType().getElement());
  const Val full = stageOf(op.getPipeline(), op.getTurn()).full;
  e.when(leader(), [&] {
    e.make<ptx::MbarrierExpectOp>(full,
                                  scalar(op.getRows()) * (buffer.panels() * Swizzle::panelBytes));
    for (int panel = 0; panel < buffer.panels(); ++panel) {
      Vals at = scalars(op.getCoordinates());
      at[0] = at[0] + panel * panelCols;
      e.make<ptx::TmaLoadOp>(scalar(op.getBuffer()) + panel * buffer.panelStride(), full,
                             scalar(op.getMap()), valuesOf(at));
    }
  });
}

void NvidiaLowering::lower(tile::LoadOp op) {
  const Swizzle buffer = swizzleOf(op.getBuffer());
  const Val base = scalar(op.getBuffer());
  const Type element = op.getType().getElementType();
  const int bytes = tile::bytesOf(element);
  const tile::Layout layout = layoutOf(op);
  Vals values;

  if (bytes == 2) { // Each ldmatrix brings 16 columns of the warp's 16 rows.
    const Val lane = thread % lanes;
    const Val row = warp * 16 + lane % 16;
    for (int byte = 0; byte < buffer.rowBytes; byte += 32) {
      auto load = e.make<ptx::LdMatrixOp>(SmallVector<Type>(4, e.getI32Type()),
                                          base + buffer.offset(row, lane / 16 * 16 + byte), false);
      for (const Val &word : e.wrapAll(load.getResults()))
        values.append({extract(word, 0, element), extract(word, 1, element)});
    }
    return define(op, values);
  }

  const auto [row, col] = originOf(layout);
  if (isColumn(op.getBuffer())) {
    for (int value = 0; value < layout.valueCount(); ++value) {
      const Val address = base + (row + layout.ofValue(value).row) * bytes;
      values.push_back(e.wrap(e.make<ptx::LoadOp>(TypeRange(element), address).getResult(0)));
    }
    return define(op, values);
  }

  const SmallVector<Type> pair =
      bytes == 1 ? SmallVector<Type>{e.getI16Type()} : SmallVector<Type>(2, element);
  for (int value = 0; value < layout.valueCount(); value += 2) {
    const tile::Coord at = layout.ofValue(value);
    const Val address = base + buffer.offset(row + at.row, (col + at.col) * bytes);
    const Vals loaded = e.wrapAll(e.make<ptx::LoadOp>(pair, address).getResults());
    if (bytes == 1)
      values.append({extract(loaded[0], 0, element), extract(loaded[0], 1, element)});
    else
      values.append(loaded);
  }
  define(op, values);
}

void NvidiaLowering::lower(tile::PutOp op) {
  const Val base = scalar(op.getBuffer());
  const tile::Layout layout = layoutOf(op.getInput());
  const auto [row, col] = originOf(layout);
  const Vals &words = partsOf(op.getInput());
  if (isColumn(op.getBuffer()))
    return e.when(thread % quad == 0, [&] {
      for (auto [value, word] : llvm::enumerate(words))
        e.make<ptx::StoreOp>(base + (row + layout.ofValue(static_cast<int>(value)).row) * 4,
                             valuesOf({word}));
    });

  const Swizzle buffer = swizzleOf(op.getBuffer());
  const Val first = base + buffer.offset(row, col * 2);
  for (auto [pair, word] : llvm::enumerate(words)) {
    const tile::Coord at = layout.ofValue(2 * static_cast<int>(pair));
    store(beyond(buffer, first, at.row, 2 * at.col), {word});
  }
  fenceForMatmul();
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
  const tile::Layout layout = layoutOf(op.getInput());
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
    if (isSwapped(op.getInput()))
      storeSwappedRow(op, row, where[0], where[1]);
    else
      storeRow(op, row, where[0] + groupOffset, where[1]);
  }
}

} // namespace lanewise
