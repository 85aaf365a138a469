// The operands of a matmul of e4m3 numbers. Of every 16 columns of an accumulator, thread t of a
// row has 2t, 2t + 1, 2t + 8 and 2t + 9. The instruction takes them for depths 4t to 4t + 3, so the
// other operand's depths are put in that order too.

#include "compiler/Target/Nvidia/Lowering.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {

void NvidiaLowering::lower(tile::ConvertOp op) {
  const Type element = op.getType().getElementType();
  if (!tile::isE4m3(element)) {
    lowerForAnyGpu(*op);
    return;
  }
  const Vals &values = partsOf(op.getInput());
  Vals pairs(values.size() / 2);
  for (int value = 0; std::cmp_less(value, values.size()); value += 2)
    pairs[placeInWords(value, element) / 2] =
        e.fold<ptx::PackE4m3Op>(values[value], values[value + 1]);
  Vals words; // ptxas joins the halves of a vector as it rounds them, at no cost.
  for (size_t first = 0; first < pairs.size(); first += 2) {
    const Val halves = e.fold<vector::FromElementsOp>(VectorType::get({2}, e.getI16Type()),
                                                      valuesOf(ArrayRef(pairs).slice(first, 2)));
    const Val word = e.fold<vector::BitCastOp>(VectorType::get({1}, e.getI32Type()), Value(halves));
    words.push_back(e.fold<vector::ExtractOp>(Value(word), 0));
  }
  define(op, words);
}

/// A warp takes 32 rows of 16 bytes at a time. A transposing `ldmatrix` gives thread t of quad g
/// columns 2g and 2g + 1 of just the rows that it holds in an accumulator, and `prmt` parts the
/// two.
void NvidiaLowering::lower(tile::TransposeCopyOp op) {
  constexpr int blockRows = 32, blockCols = 16;
  const int inFlight = registers > 0 && registers <= 40 ? 2 : 4;
  const tile::Swizzle from = swizzleOf(op.getFrom()), to = swizzleOf(op.getTo());
  const Val lane = thread % lanes, firstRow = warp * blockRows;
  const Val source = scalar(op.getFrom()) + from.offset(firstRow + lane, e.i32(0));
  // Quads 4 to 7 store their odd column first, so that eight rows fall in different banks.
  constexpr int evenBytes = 0x6420, evenOrOdd = 0x1111;
  const Val firstBytes = lane / (lanes / 2) * evenOrOdd ^ evenBytes;
  const auto placeOf = [&](const Val &quad, const Val &matrix, const Val &byte) {
    return scalar(op.getTo()) + to.offset(2 * quad + ((quad >> 2 ^ matrix) & 1),
                                          firstRow + (matrix >> 1) * blockCols + byte);
  };
  Vals places;
  if (isSm90OrLater(target))
    places = {placeOf(lane % 8, lane / 8, e.i32(0))};
  else
    for (int matrix = 0; matrix < 4; ++matrix)
      places.push_back(placeOf(lane / 4, e.i32(matrix), lane % 4 * 4));

  const auto write = [&](ValueRange read, int row, int col) {
    Vals words;
    for (const int half : {0, 2})
      for (const Val &selector : {firstBytes, firstBytes ^ evenOrOdd})
        words.push_back(e.fold<ptx::PermuteOp>(read[half], read[half + 1], selector));
    if (places.size() == 1)
      e.make<ptx::StMatrixOp>(beyond(to, places[0], col, row), valuesOf(words), false);
    else
      for (auto [place, word] : llvm::zip_equal(places, words))
        store(beyond(to, place, col, row), {word});
  };
  for (int row = 0; row < from.rows; row += threads)
    e.when(row + threads <= from.rows ? e.flag(true) : firstRow < from.rows - row, [&] {
      for (int first = 0; first < to.rows; first += inFlight * blockCols) {
        SmallVector<std::pair<int, ptx::LdMatrixOp>> loads;
        for (int col = first; col < to.rows && std::cmp_less(loads.size(), inFlight);
             col += blockCols)
          loads.emplace_back(col, e.make<ptx::LdMatrixOp>(SmallVector<Type>(4, e.getI32Type()),
                                                          beyond(from, source, row, col), true));
        for (auto [col, read] : loads)
          write(read.getResults(), row, col);
      }
    });
  if (target.asyncMatmul)
    fenceForMatmul();
}

} // namespace lanewise
