#include "templates/Kit/Ir/RowGrid.h"

#include "dialects/Tile/Launch.h"

#include "llvm/Support/FormatVariadic.h"

namespace lanewise {
namespace {

constexpr int blockThreads = 128;
/// A lone thread takes a run of rows, so that cores share few cache lines.
constexpr int loneRows = 64;
/// Several times what a core holds at once, which evens out the end of the kernel.
constexpr int blocksPerCore = 64;

} // namespace

RowGrid::RowGrid(const Target &target, int lanes)
    : lanes(lanes), teams(target.lanes == 1 ? 1 : blockThreads / lanes),
      rowsAtOnce(target.lanes == 1 ? loneRows : teams) {}

Formula RowGrid::blocks(const Formula &rows) const {
  return llvm::formatv("min(ceildiv({0}, {1}), cores * {2})", rows, rowsAtOnce, blocksPerCore);
}

void RowGrid::forEachRow(KernelBuilder &k, const Formula &rows,
                         llvm::function_ref<void(Val, Val)> body) const {
  const Val count = k.intArgument(rows);
  k.forRange(k.blockId() * rowsAtOnce, count, k.blockCount() * rowsAtOnce, [&](Val first) {
    if (rowsAtOnce > teams) {
      k.forRange(first, min(first + rowsAtOnce, count), 1,
                 [&](Val row) { body(row, k.flag(true)); });
      return;
    }
    const Val row = first + k.threadId() / lanes;
    body(row, row < count);
  });
}

void RowGrid::describe(mlir::ModuleOp variant) const {
  tile::launch::setOnVariant(variant, "1", "0",
                             llvm::formatv("{0} rows a block, {1} {2} a row", rowsAtOnce, lanes,
                                           lanes == 1 ? "thread" : "threads")
                                 .str());
}

} // namespace lanewise
