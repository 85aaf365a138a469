#pragma once

#include "templates/Kit/Mods/Staging.h"

#include "mlir/IR/IRMapping.h"

namespace lanewise {

/// The names of `mod` at one score.
mlir::IRMapping namesAt(mlir::Block &mod, const Work &work, const Row &row, const Val &kv);

/// A mask or score mod over the tiles of one piece of work. Making it builds all that ignores kv,
/// once for the work or once for each row, so that only the rest runs in the kv loop. There, what
/// is costly and ignores q is computed once for each key, by the lanes of a warp in turn.
class TileMod {
public:
  /// What a value varies with. Each level includes those before it.
  enum class Level { Work, Row, Score };

  TileMod(KernelBuilder &k, mlir::Region &mod, const Work &work, mlir::Type scores,
          llvm::ArrayRef<StagedValue> staged);

  bool loads() const { return !mod.getOps<lw::AuxLoadOp>().empty(); }
  /// Whether it computes a float from the key's place.
  bool biasesByPosition() const;
  mlir::Type scoreType() const { return type; }
  Level levelOf(mlir::Value value) const { return levels.lookup(value); }
  /// What the rest of the mod needs of its values that hold for the whole work.
  const mlir::IRMapping &ofWork() const { return uniform; }

  /// Takes all of the mod that ignores kv, the column, and an element of each input.
  using Body = llvm::function_ref<Vals(mlir::IRMapping &, const Val &, llvm::ArrayRef<Val>)>;
  Vals map(mlir::Type shape, llvm::ArrayRef<Val> inputs, Body body) const;
  void bindKey(mlir::IRMapping &known, const Val &begin, const Val &col) const;

  /// A tile of adjacent keys, with this mod's staged values for it.
  struct Keys {
    Val begin;
    llvm::SmallVector<std::pair<StagedValue, Val>> staged;
    Vals columns; ///< For each of `perColumn`.
  };
  /// `buffers` holds a buffer for each of the staged values, if any of them is this mod's.
  Keys keysFrom(const Val &begin, const Vals &buffers) const;
  /// A tile like the scores. `body` takes all of the mod that ignores the score, or what it needs
  /// to build that, the column, and an element of each input.
  Val mapAt(
      const Keys &keys, llvm::ArrayRef<Val> inputs,
      llvm::function_ref<Val(mlir::IRMapping &, const Val &, llvm::ArrayRef<Val>)> body) const;

  Vals mapAllAt(const Keys &keys, llvm::ArrayRef<Val> inputs, Body body) const;
  /// What the mod yields, in a body of `mapAt`.
  Val result(mlir::IRMapping &known) const;

  /// A score mod's results for any `keys`, a tile in which -1 marks one that will not be used.
  Val applyAt(const Val &scores, const Val &keys, llvm::function_ref<Val(Val)> scale) const;

private:
  void hoist(const Work &work);
  void findColumns();
  Vals columnsFrom(const Val &begin) const;
  bool isStaged(mlir::Operation *op) const;

  KernelBuilder &k;
  mlir::Block &mod;
  mlir::Type type; ///< Of the scores.
  llvm::ArrayRef<StagedValue> staged;
  llvm::DenseMap<mlir::Value, Level> levels;
  mlir::IRMapping uniform;
  llvm::SmallVector<mlir::Value> perRow; ///< Values of the mod, and the tiles that hold them.
  Vals rowTiles;
  llvm::SmallVector<mlir::Value> perColumn;
};

} // namespace lanewise
