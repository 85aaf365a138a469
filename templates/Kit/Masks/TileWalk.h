#pragma once

#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Schedules/TileSchedule.h"

#include <memory>

namespace lanewise {

/// A tile of keys in which the mask may keep something.
struct KvTile {
  Val begin; ///< Its first key.
  Val full;  ///< Every score in it is kept.
  Val more;  ///< Another live tile follows.
  /// A feed sets it in the last tile if any of them had a page outside the cache.
  Val lost;
  Val slot; ///< Of its bits in a TileList, if there is one; negative for none.
};

/// Steps through the live tiles of one piece of work. Whole warps take part.
class TileWalk {
public:
  class Search;

  TileWalk(KernelBuilder &k, lw::Attends op, const Work &work, const TileSchedule &schedule);
  ~TileWalk();

  static bool goesBackwards(lw::Attends op, const TileSchedule &schedule, const Target &target);

  /// Goes by the mask's bounds alone. Each lane gets a tile of a run, and whether that is live.
  static void forEachRun(KernelBuilder &k, lw::Attends op, const Work &work,
                         const TileSchedule &schedule,
                         llvm::function_ref<void(const KvTile &, const Val &live)> body);

  Val hasNext() const;
  KvTile next();

private:
  std::unique_ptr<Search> search;
};

} // namespace lanewise
