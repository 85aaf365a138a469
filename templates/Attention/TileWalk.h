#pragma once

#include "templates/Attention/Work.h"

namespace lanewise {

/// A tile of keys in which the mask may keep something.
struct KvTile {
  Val begin; ///< Its first key.
  Val full;  ///< Every score in it is kept.
  Val more;  ///< Another live tile follows.
};

/// Steps through the live tiles of one piece of work, by the mask's bounds alone.
class TileWalk {
public:
  TileWalk(KernelBuilder &k, lw::AttentionOp op, const Work &work, int cols);

  Val hasNext() const { return upcoming < work.kvEnd; }
  KvTile next();

private:
  struct Bounds {
    Val any, all;
  };

  Bounds boundsOver(const Val &begin, const Val &end) const;
  Val firstLiveFrom(const Val &from) const;

  KernelBuilder &k;
  mlir::Region &bounds;
  Work work;
  int cols;
  Var upcoming;
};

} // namespace lanewise
