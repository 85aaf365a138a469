#pragma once

#include "templates/Attention/Staging.h"

#include "mlir/IR/IRMapping.h"

namespace lanewise {

/// The names of `mod` at one score.
mlir::IRMapping namesAt(mlir::Block &mod, const Work &work, const Row &row, const Val &kv);

/// A mask or score mod over the tiles of one piece of work. Making it builds all that ignores kv,
/// once for the work or once for each row, so that only the rest runs in the kv loop.
class TileMod {
public:
  /// Takes a score and a function that runs the mod on a score; gives the new score.
  using Use = llvm::function_ref<Val(Val, llvm::function_ref<Val(Val)>)>;

  TileMod(KernelBuilder &k, mlir::Region &mod, const Work &work, mlir::Type scores,
          llvm::ArrayRef<StagedValue> staged);

  /// Lets a score mod's tanh take a shorter form where all of a warp's arguments are small. A row's
  /// last bits then depend on its neighbours.
  bool shortcutsTanh = false;

  /// `buffers` holds a buffer for each of the staged values.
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
  llvm::ArrayRef<StagedValue> staged;
  mlir::IRMapping uniform;
  llvm::SmallVector<mlir::Value> perRow; ///< Values of the mod, and the tiles that hold them.
  Vals rowTiles;
};

} // namespace lanewise
