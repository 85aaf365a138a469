#include "templates/Scan/TileWriter.h"

#include "templates/Scan/Tiles.h"

using namespace mlir;

namespace lanewise {

TileWriter::TileWriter(KernelBuilder &k, const Scan &scan, int cols) : k(k), scan(scan) {
  if (isCheap(k.target))
    buffer = k.alloc(1, chunkSize, cols, scan.operand);
}

/// Eight threads take 128 bytes of a row.
void TileWriter::drain(const RowSource &rows) const {
  constexpr int run = 8, across = 8;
  const Val firstRow = k.threadId() % chunkThreads(k.target) / across,
            firstCol = k.threadId() % across * run;
  const int room = tile::shapeOf(buffer.type()).col;
  for (int col = 0; col < rows.cols; col += run * across) {
    const Val own = firstCol + col;
    const Val exists = col + run * across <= rows.cols ? k.flag(true) : own < rows.cols;
    SmallVector<std::pair<Access, Val>> runs;
    for (int row = 0; row < chunkSize; row += chunkThreads(k.target) / across)
      runs.emplace_back(rows.row(firstRow + row),
                        k.pick(buffer, firstRow + row,
                               col + run * across <= room ? own : min(own, room - run), run));
    for (const auto &[to, values] : runs)
      k.when(to.valid & exists, [&] { k.write(to.address + (own * 2).u64(), values); });
  }
}

void TileWriter::store(const Val &tile, const RowSource &rows) const {
  if (!isCheap(k.target))
    return rows.store(k, tile);
  ScanTiles(k, scan).share(tile, buffer);
  drain(rows);
}

void TileWriter::storeTransposed(const Val &tile, const Val &spare, const RowSource &rows) const {
  if (k.target.lanes == 1)
    return rows.store(k, k.transpose(tile));
  if (isCheap(k.target))
    return store(k.transpose(tile), rows);
  ScanTiles(k, scan).share(tile, spare);
  rows.store(
      k, k.map({k.loadTransposed(spare, tile.type())}, [](const Vals &x) { return x[0].f32(); }));
}

} // namespace lanewise
