#pragma once

#include "templates/AttentionBackward/Passage.h"
#include "templates/AttentionBackward/QuerySums.h"
#include "templates/Kit/Masks/TileWalk.h"

namespace lanewise::backward {

/// Brings strips, their live tiles of queries, and the data of both. A producer does that
/// ahead of time, or else the consumers do, a part of a step ahead. Where there are no roles, each
/// is done when it is asked for.
class StripFeed {
public:
  /// K and V; Q; dO; and the queries' statistics, with the mods' staged values. Where K and Q are
  /// halved, the half that a pass finds no gradient of is their stream's last buffer.
  enum Stream { Keys, Queries, Gradients, Columns };
  /// A query's LSE, as `Pullback::baseOf` has it, and its delta.
  enum Statistic { Base, Delta };

  StripFeed(KernelBuilder &k, const Plan &plan, const StripOrder &order, QuerySums &sums,
            Passage &passage);

  /// Builds the kernel. `compute` also gets whether the strip has any step. It releases the keys
  /// once, and the others once for each `next`.
  void run(llvm::function_ref<void(const Work &, const Val &)> compute);
  Step next();
  /// With no producer, starts the copies of the next step's queries. It follows their release.
  void prefetch();
  /// The work, read anew before the keys are released, so that no register holds it until then.
  Work recall() const;
  Val takeGradients();
  /// The buffers of the staged values. The statistics may be read after it.
  Vals takeColumns();
  Val statistic(Statistic which, const Work &work, const Val &begin, mlir::Type scores) const;
  Vals buffers(Stream stream) const;
  void release(Stream stream);
  void releaseQueries(const Val &step);

private:
  void produce();
  void consume(llvm::function_ref<void(const Work &, const Val &)> compute);
  /// Does both.
  void serve(llvm::function_ref<void(const Work &, const Val &)> compute);
  /// Turns the rings to the next step, and gives its index.
  Val beginStep();
  Step stepOf(TileWalk &through, const Work &work);
  void fill(Stream stream, const Work &work, const Val &begin) const;
  void send(Stream stream, const Work &work, const Val &begin, const Vals &message);
  /// With their columns.
  void sendQueries(const Work &work, const Step &step);
  Val addressOf(Statistic which, const Work &work, const Val &q) const;
  Val statisticAt(Statistic which, const Work &work, const Val &q) const;

  KernelBuilder &k;
  const Plan &plan;
  const StripOrder &order;
  QuerySums &sums;
  Passage &passage;
  bool selfFed;
  Var steps;                 ///< Of all the strips so far.
  std::array<Vals, 4> first; ///< Stages.
  std::array<std::optional<Ring>, 4> rings;
  /// With no producer, of the work in hand.
  const Work *current = nullptr;
  TileWalk *walk = nullptr;
};

} // namespace lanewise::backward
