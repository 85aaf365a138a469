#pragma once

#include "templates/Attention/Loader.h"
#include "templates/Attention/TileWalk.h"

#include <memory>

namespace lanewise {

/// Brings work, live tiles and their data to the code that computes.
///
/// Where the target has roles, a producer runs ahead: it alone decides what comes next, and its
/// decisions travel as the pipelines' messages. Elsewhere each step is done when it is asked for.
class Feed {
public:
  /// Takes the work, and whether it has any live tile.
  using Compute = llvm::function_ref<void(const Work &, const Val &)>;

  static std::unique_ptr<Feed> create(KernelBuilder &k, lw::AttentionOp op,
                                      const AttentionSchedule &schedule, const WorkOrder &order,
                                      const Loader &loader);
  virtual ~Feed() = default;

  /// Builds the whole kernel. For work with live tiles, `compute` takes and releases the query
  /// once, and after each `nextTile` the keys, the aux tiles and the values.
  virtual void run(Compute compute) = 0;
  virtual KvTile nextTile() = 0;
  virtual Vals take(Input input) = 0;
  virtual void release(Input input) = 0;
  /// Gives the query's buffer back if `last` holds.
  virtual void releaseQuery(const Val &last) = 0;
};

} // namespace lanewise
