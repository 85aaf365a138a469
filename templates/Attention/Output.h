// The sums of weights times values, of each slice of V that a piece of work takes.
#pragma once

#include "templates/Attention/Descales.h"
#include "templates/Kit/Schedules/TileSchedule.h"

#include <deque>

namespace lanewise {

class Output {
public:
  /// `descales` is null unless the inputs are FP8.
  Output(KernelBuilder &k, const Operands &tensors, const TileSchedule &schedule,
         const Descales *descales);

  /// Starts a tile's matmul.
  Val start(const Val &weights, const Val &values) const;
  /// What `add` needs for the tile of keys from `begin`.
  Val gainAt(const Val &begin) const { return byBlock() ? descales->ofValues(begin) : k.f32(1); }
  /// Takes that matmul's result.
  void add(int slice, const Val &product, const Val &gain);
  /// Multiplies each row by a factor. In e4m3 that is left to the next `add`, at no cost.
  void shrink(const Val &factors);
  /// Follows the last `add`.
  void finish();
  void multiply(const Val &factor);

  std::deque<Var> slices;

private:
  /// Whether each tile has sums of its own, which then join the others. An FP8 matmul's sums keep
  /// too few bits to run on, and a block of V has a scale of its own.
  bool joins() const { return inE4m3() || byBlock(); }
  bool inE4m3() const { return owed.has_value(); }
  bool byBlock() const { return descales != nullptr && descales->byBlock(); }

  KernelBuilder &k;
  const Descales *descales;
  std::optional<Var> owed; ///< What `shrink` has left, in e4m3 alone.
};

} // namespace lanewise
