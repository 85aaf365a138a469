// Stores by TMA, and the order of stores among blocks. Only the thread that starts a TMA store can
// wait for it, and `leader` is the same thread each time.

#include "compiler/Target/Nvidia/Lowering.h"

using namespace mlir;

namespace lanewise {

void NvidiaLowering::lower(tile::TmaStoreOp op) {
  const tile::Swizzle buffer = swizzleOf(op.getBuffer());
  const int panelCols =
      tile::Swizzle::panelBytes / tile::bytesOf(op.getBuffer().getType().getElement());
  e.when(leader(), [&] {
    for (int panel = 0; panel < buffer.panels(); ++panel) {
      Vals at = scalars(op.getCoordinates());
      at[0] = at[0] + panel * panelCols;
      e.make<ptx::TmaStoreOp>(scalar(op.getBuffer()) + panel * buffer.panelStride(),
                              scalar(op.getMap()), valuesOf(at), op.getAdd());
    }
    e.make<ptx::BulkCommitOp>();
  });
}

void NvidiaLowering::lower(tile::AwaitStoresOp op) {
  e.when(leader(), [&] { e.make<ptx::BulkWaitOp>(op.getPending(), /*read=*/true); });
  syncThreads();
}

/// The barrier extends what the leader acquires to the whole role.
void NvidiaLowering::lower(tile::EnterOp op) {
  e.when(leader(), [&] {
    e.make<ptx::AwaitValueOp>(scalar(op.getCounter()), scalar(op.getPlace()));
    if (target.tma)
      e.make<ptx::FenceGlobalProxyOp>();
  });
  syncThreads();
}

/// A release covers the stores of other threads that a barrier has put before it.
void NvidiaLowering::lower(tile::LeaveOp op) {
  syncThreads();
  e.when(leader(), [&] {
    if (target.tma) {
      e.make<ptx::BulkWaitOp>(0, /*read=*/false);
      e.make<ptx::FenceGlobalProxyOp>();
    }
    e.make<ptx::StoreReleaseOp>(scalar(op.getCounter()), scalar(op.getPlace()) + 1);
  });
}

} // namespace lanewise
