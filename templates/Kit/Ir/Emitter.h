// Builds structured control flow from imperative C++:
//
//     Var sum = e.i32(0);
//     e.forRange(e.i32(0), count, 1, [&](Val i) { e.when(i > 3, [&] { sum = sum + i; }); });
//
// A Var that a body assigns becomes a result of the `scf.if`, or is carried by the `scf.while`.
#pragma once

#include "templates/Kit/Ir/Val.h"

#include "mlir/IR/Builders.h"

#include <vector>

namespace lanewise {

/// A Val that can be assigned inside a branch or a loop, and read after it.
class Var : public Val {
public:
  Var(const Val &initial);
  Var(const Var &other) : Var(static_cast<const Val &>(other)) {}
  ~Var();
  Var &operator=(const Val &next);
  Var &operator=(const Var &next) { return *this = static_cast<const Val &>(next); }
};

using Vals = llvm::SmallVector<Val, 4>;

llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Val> vals);

class Emitter : public mlir::OpBuilder {
public:
  using Body = llvm::function_ref<void()>;

  explicit Emitter(mlir::MLIRContext *context)
      : mlir::OpBuilder(context), loc(mlir::UnknownLoc::get(context)) {}

  template <typename Op, typename... Args> Op make(Args &&...args) {
    return Op::create(*this, loc, std::forward<Args>(args)...);
  }
  /// Builds an op with one result, unless that folds to a known value.
  template <typename Op, typename... Args> Val fold(Args &&...args) {
    return wrap(createOrFold<Op>(loc, std::forward<Args>(args)...));
  }
  Val wrap(mlir::Value value) { return {*this, value}; }
  Vals wrapAll(mlir::ValueRange values);

  Val constant(mlir::Type type, int64_t value);
  Val real(mlir::Type type, double value);
  Val i32(int64_t value) { return constant(getI32Type(), value); }
  Val i64(int64_t value) { return constant(getI64Type(), value); }
  Val f32(double value) { return real(getF32Type(), value); }
  Val flag(bool value) { return constant(getI1Type(), value ? -1 : 0); }

  /// A constant condition builds only the side that runs.
  void when(const Val &condition, Body then, Body otherwise = nullptr);
  void loop(llvm::function_ref<Val()> condition, Body body);
  /// A loop that leaves in the middle. `head` gives whether to go on, then values for `tail`, which
  /// are also the loop's results.
  Vals loopAndAHalf(llvm::function_ref<Vals()> head, llvm::function_ref<void(const Vals &)> tail);
  void forRange(const Val &begin, const Operand &end, const Operand &step,
                llvm::function_ref<void(Val)> body);

  /// Runs `body` in a new block of `region`, then undoes its assignments and returns what they
  /// left in each Var.
  llvm::SmallVector<mlir::Value> inBlock(mlir::Region &region, mlir::TypeRange arguments,
                                         llvm::function_ref<void(const Vals &)> body);

  mlir::Location loc;

private:
  friend class Var;

  llvm::SmallVector<mlir::Value> snapshot() const;
  void restore(mlir::ValueRange values);

  std::vector<Var *> vars;
};

} // namespace lanewise
