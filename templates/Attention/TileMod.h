#pragma once

#include "templates/Attention/Work.h"

#include "mlir/IR/IRMapping.h"

namespace lanewise {

/// An aux load whose values reach the mods as a tile.
struct StagedLoad {
  lw::AuxLoadOp load;
  int run; ///< Elements in one copy.

  /// Fills `buffer` with the load's values for the keys from `begin`.
  void copy(KernelBuilder &k, const Val &buffer, const Work &work, const Val &begin) const;
};

/// A mask or score mod over the tiles of one piece of work. Making it builds all that ignores kv,
/// once for the work or once for each row, so that only the rest runs in the kv loop.
class TileMod {
public:
  /// Takes a score and a function that runs the mod on a score; gives the new score.
  using Use = llvm::function_ref<Val(Val, llvm::function_ref<Val(Val)>)>;

  TileMod(KernelBuilder &k, mlir::Region &mod, const Work &work, mlir::Type scores,
          llvm::ArrayRef<StagedLoad> staged);

  /// `buffers` holds a tile for each of the staged loads.
  Val apply(const Val &scores, const Val &begin, const Vals &buffers, Use use) const;
  /// The same for any `keys`, a tile in which -1 marks a score that will not be used.
  Val applyAt(const Val &scores, const Val &keys, Use use) const;

private:
  /// `bindRest` takes the column and the elements of `inputs`, and gives the score's kv.
  Val applyWith(
      const Val &scores, const Vals &inputs, Use use,
      llvm::function_ref<Val(mlir::IRMapping &, const Val &, llvm::ArrayRef<Val>)> bindRest) const;
  void hoist(const Work &work, mlir::Type scores);
  bool isStaged(mlir::Operation *op) const;

  KernelBuilder &k;
  mlir::Block &mod;
  llvm::ArrayRef<StagedLoad> staged;
  mlir::IRMapping uniform;
  llvm::SmallVector<mlir::Value> perRow; ///< Values of the mod, and the tiles that hold them.
  Vals rowTiles;
};

} // namespace lanewise
