// Stores tiles of the scan's dtype to rows in global memory.
#pragma once

#include "templates/Scan/Scan.h"

namespace lanewise {

/// Where `stmatrix` makes it cheaper than shuffles, a tile goes by way of a buffer.
class TileWriter {
public:
  /// For tiles of `chunkSize` rows and so many columns.
  TileWriter(KernelBuilder &k, const Scan &scan, int cols);

  static bool isCheap(const Target &target) { return target.asyncMatmul; }

  void store(const Val &tile, const RowSource &rows) const;
  /// Of a square tile. Unless `isCheap`, it overwrites the buffer `spare`.
  void storeTransposed(const Val &tile, const Val &spare, const RowSource &rows) const;

private:
  void drain(const RowSource &rows) const;

  KernelBuilder &k;
  const Scan &scan;
  Val buffer;
};

} // namespace lanewise
