#pragma once

#include "templates/Kit/Ir/Ring.h"
#include "templates/StateUpdate/Share.h"
#include "templates/StateUpdate/Slots.h"

namespace lanewise {

/// The part of a tile that one stage holds.
struct StageShape {
  static StageShape of(lw::StateUpdateOp op, const StateSchedule &schedule);

  int rows;
  int cols;
  int bytes; ///< Of shared memory.
};

/// The ring that brings tiles of the state. Each `send` is matched by a `receive`, in order.
class TmaFeed {
public:
  /// Comes before the roles, of which the producer has one warp.
  TmaFeed(KernelBuilder &k, lw::StateUpdateOp op, const StateSchedule &schedule);

  /// Starts the copies of the tile at `firstRow`. Rows past `dim` are zeros.
  void send(const Val &slot, const Val &head, const Val &firstRow);
  /// Waits for the tile at `firstRow`, and gives `share`'s vectors of it. If `sent` is false there
  /// is no such tile, and they are zeros.
  ShareRows receive(const Val &sent, const Share &share, const Val &firstRow);

private:
  Val mapOf(int firstColumn, int cols, int parts) const;

  KernelBuilder &k;
  mlir::Type element;
  int dstate;
  StageShape shape;
  Ring ring;
  Val buffers;
};

} // namespace lanewise
