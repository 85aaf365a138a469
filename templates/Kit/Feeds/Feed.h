#pragma once

#include "templates/Kit/Feeds/Loader.h"
#include "templates/Kit/Masks/TileWalk.h"

#include <memory>

namespace lanewise {

/// The work for one of the slices of V that the schedule takes at once.
inline Work sliceOf(Work work, const TileSchedule &schedule, int index) {
  if (schedule.slices > 1)
    work.slice = work.slice * schedule.slices + index;
  return work;
}

/// Brings work, live tiles and their data to the code that computes.
class Feed {
public:
  using Compute = llvm::function_ref<void(const Work &)>;

  struct Parts {
    KernelBuilder &k;
    lw::Attends op;
    const TileSchedule &schedule;
    const WorkOrder &order;
    const Loader &loader;
  };

  /// The kind that the schedule and the target call for.
  static std::unique_ptr<Feed> create(const Parts &parts) {
    if (!parts.k.target.roles)
      return serial(parts);
    return parts.schedule.isSelfFed(parts.k.target) ? lookahead(parts) : pipelined(parts);
  }
  virtual ~Feed() = default;

  /// Builds the whole kernel. `compute` asks `hasTiles` once. If so it takes and releases the query
  /// once, and after each `nextTile` the keys, the aux tiles if they are needed, and each slice of
  /// the values, which come transposed where the schedule has `transposers`.
  virtual void run(Compute compute) = 0;
  virtual Val hasTiles() = 0;
  virtual KvTile nextTile() = 0;
  virtual Vals take(Input input) = 0;
  virtual void releaseIf(Input input, const Val &condition) = 0;

private:
  static std::unique_ptr<Feed> serial(const Parts &parts);
  static std::unique_ptr<Feed> lookahead(const Parts &parts);
  static std::unique_ptr<Feed> pipelined(const Parts &parts);
};

} // namespace lanewise
