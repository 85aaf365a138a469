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
  /// `value` as the thread whose index differs in the bits of `mask` has it.
  virtual Val exchange(const Val &value, int mask) = 0;
  /// `values` as this thread's lane has them in each warp of the role.
  virtual std::vector<Vals> exchangeAmongWarps(const Vals &values) = 0;

  void lowerBlock(mlir::Block &block);
  const Vals &partsOf(mlir::Value value) { return parts.find(value)->second; }
  Val scalar(mlir::Value value) { return partsOf(value)[0]; }
  Vals scalars(mlir::ValueRange values);
  void define(mlir::Value value, Vals lowered) { parts[value] = std::move(lowered); }
  static tile::Layout layoutOf(mlir::Value tile);
  /// The row and column of this thread's first element.
  std::pair<Val, Val> originOf(const tile::Layout &layout);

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
  void lower(tile::ReduceOp op);
  void lowerScalar(mlir::Operation &op);
  /// Hands out `flat` to `values`, each taking as many parts as its counterpart in `like` has.
  void defineLike(mlir::ValueRange values, mlir::ValueRange like, mlir::ValueRange flat);

  llvm::DenseMap<mlir::Value, Vals> parts;
};

} // namespace lanewise
