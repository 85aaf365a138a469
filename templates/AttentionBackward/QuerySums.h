#pragma once

#include "templates/AttentionBackward/Order.h"
#include "templates/Kit/Ir/Ring.h"

namespace lanewise::backward {

/// Adds each tile of dQ to its sums: by atomics, or through shared memory and warps that drive TMA.
///
/// That buffer's columns are permuted, so that a matmul's result goes there with no bank conflict.
/// The sums' columns then are too.
class QuerySums {
public:
  QuerySums(KernelBuilder &k, const Plan &plan, const StripOrder &order);

  /// The sums of a row's eight columns from `col`, which is a multiple of 8.
  static Vals read(KernelBuilder &k, const Plan &plan, const Val &row, const Val &col);

  /// The producer says which tile each `add` will be, and then that there are no more.
  void announce(const Work &work, const Step &step);
  void close(const Val &steps);
  void add(const Val &sums, const Work &work, const Step &step);
  /// The role of one writer.
  void write(int writer);

private:
  /// Where the sums have the four columns from `col`, which is a multiple of 4.
  static Val placeOf(const Plan &plan, const Val &col);
  void addByAtomics(const Val &sums, const Val &firstRow, const Val &real) const;
  /// Each half of the columns has sums of its own, which follow one another as more heads would.
  Val sliceOf(const Work &work) const;
  void inTurn(const Val &slice, const Val &tile, const Val &turn, Emitter::Body body) const;

  KernelBuilder &k;
  const Plan &plan;
  const StripOrder &order;
  std::optional<Ring> places, tiles;
  int cols; ///< Of the buffer.
  Val buffer;
};

} // namespace lanewise::backward
