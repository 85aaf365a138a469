// Rewrites a kernel over tiles as one thread's code, in which a tile is the scalars that the thread
// holds. This class does all that follows from layouts alone; a GPU target adds its instructions.
#pragma once

#include "compiler/Target/Gpu/Unroller.h"
#include "dialects/Tile/Tile.h"
#include "templates/Kit/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace lanewise {

class Distributor {
public:
  Distributor(mlir::func::FuncOp kernel, const Target &target)
      : e(kernel.getContext()), kernel(kernel), target(target) {}
  Distributor(const Distributor &) = delete;
  Distributor &operator=(const Distributor &) = delete;
  virtual ~Distributor() = default;

  mlir::LogicalResult run();

protected:
  /// Builds what every thread starts with, and sets `thread`.
  virtual void begin() = 0;
  /// Lowers an op that takes machine instructions; false if `op` is no such op.
  virtual bool lowerForTarget(mlir::Operation &op) = 0;
  /// Why the target cannot lower `op`, whose tiles have layouts; empty if it can.
  virtual llvm::StringRef refusalOf(mlir::Operation &op) = 0;

  void lowerBlock(mlir::Block &block);
  const Vals &partsOf(mlir::Value value) { return parts.find(value)->second; }
  Val scalar(mlir::Value value) { return partsOf(value)[0]; }
  Vals scalars(mlir::ValueRange values);
  void define(mlir::Value value, Vals lowered) { parts[value] = std::move(lowered); }
  static const tile::Layout &layoutOf(mlir::Value tile) { return tile::layoutOf(tile); }
  /// The row and column of this thread's first element, or of another's.
  std::pair<Val, Val> originOf(const tile::Layout &layout) { return originOf(layout, thread); }
  std::pair<Val, Val> originOf(const tile::Layout &layout, Val index);

  // The parts of a tile are its values in order; or if they are narrow, perhaps words of them, as a
  // matmul takes its left operand.
  Vals elementsOf(mlir::Value tile);
  Vals wordsOf(mlir::Value tile);
  /// Where a value lies among those words. Four e4m3 numbers that share one share a row.
  static int placeInWords(int value, mlir::Type element);
  /// The `index`th `element` of a word.
  static Val extract(const Val &word, int index, mlir::Type element);
  /// Narrow elements, side by side in integers of type `word`.
  static Vals join(llvm::ArrayRef<Val> elements, mlir::Type word);

  /// Refers to this object.
  const std::function<Val(mlir::Value)> outer = [this](mlir::Value value) { return scalar(value); };
  Emitter e;
  mlir::func::FuncOp kernel;
  const Target &target;
  Val thread; ///< Its index within the role, or the block outside roles.
  bool failed = false;

private:
  void lower(mlir::scf::IfOp op);
  void lower(mlir::scf::WhileOp op);
  void lower(tile::MapOp op);
  void lowerScalar(mlir::Operation &op);
  mlir::LogicalResult check(mlir::Operation *op);
  /// The parts of `values`, each in the form that its counterpart in `like` has.
  Vals scalarsLike(mlir::ValueRange values, mlir::ValueRange like);
  /// Hands out `flat` to `values`, each taking as many parts as its counterpart in `like` has.
  void defineLike(mlir::ValueRange values, mlir::ValueRange like, mlir::ValueRange flat);

  llvm::DenseMap<mlir::Value, Vals> parts;
};

} // namespace lanewise
