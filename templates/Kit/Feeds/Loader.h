#pragma once

#include "templates/Kit/Ir/Ring.h"
#include "templates/Kit/Masks/TileWalk.h"
#include "templates/Kit/Mods/TileMod.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

/// What travels from global memory to a block's buffers.
enum class Input { Query, Keys, Values, Aux };
constexpr std::array allInputs = {Input::Query, Input::Keys, Input::Values, Input::Aux};

/// Fills `buffer` with rows of `tensor`, and with zeros beyond their columns.
tile::GatherOp gatherRows(KernelBuilder &k, const Val &buffer, const RowTensor &tensor,
                          llvm::function_ref<Access(Val)> row);

/// Knows where each input's rows lie, and the fastest way that the target has to copy them.
class Loader {
public:
  Loader(KernelBuilder &k, const Operands &tensors, const TileSchedule &schedule,
         llvm::ArrayRef<StagedValue> staged)
      : k(k), tensors(tensors), schedule(schedule), staged(staged) {}

  int stagesOf(Input input) const;
  /// The first stage of each buffer that `input` needs.
  Vals allocate(Input input) const;
  /// The first stage of the transposed values, where the schedule has `transposers`.
  Val allocateTransposed() const;
  static constexpr int transposedStages = 2;
  bool stagesAux() const { return !staged.empty(); }
  /// Whether a tile has a turn of the aux pipeline.
  Val needsAux(const KvTile &tile) const;
  /// Whether the input's pipeline must allow gathers.
  bool gathers(Input input) const;
  /// Whether a kernel has to look for pages outside the cache, since no launch can refuse them.
  bool checksPages() const { return tensors.geometry.paged() && !k.target.synchronous; }
  /// Checks this lane's share of a tile's pages.
  void checkPages(ContentCheck &check, const Work &work, const KvTile &tile) const;
  /// `KvTile::lost`, once `check` has seen `tile`. Whole warps take part.
  Val hasLostPages(const ContentCheck &check, const KvTile &tile) const;
  /// `ring` is null where there are no roles.
  void fill(Input input, const Vals &buffers, const Work &work, const KvTile &tile,
            const Ring *ring) const;

private:
  void fillQuery(const Val &buffer, const Work &work, const Ring *ring) const;
  void fillCache(Input input, const Val &buffer, const Work &work, const Val &begin,
                 const Ring *ring) const;

  KernelBuilder &k;
  const Operands &tensors;
  const TileSchedule &schedule;
  llvm::ArrayRef<StagedValue> staged;
};

} // namespace lanewise
