// Reverse mode over a mod. Kinks have PyTorch's derivatives.
#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Passes.h"
#include "dialects/Lw/Masks.h"
#include "templates/Kit/Ir/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "compiler/Analysis/Passes.h.inc"

namespace {

/// The derivative of the mod's result by one value. It is `slope` where `reaches` holds, and
/// elsewhere exactly 0, whatever `slope` is: so the side of a `where` that is not chosen adds no
/// NaN.
struct Adjoint {
  Val slope, reaches;

  Val settled() const { return select(reaches, slope, 0.0); }
};

class ReverseSweep {
public:
  ReverseSweep(Block &mod, ArrayRef<Value> inputs)
      : e(mod.getParentOp()->getContext()), varying(inputs.begin(), inputs.end()) {
    for (Operation &op : mod.without_terminator())
      if (isa<FloatType>(op.getResult(0).getType()) &&
          llvm::any_of(op.getOperands(), [&](Value operand) { return varying.contains(operand); }))
        varying.insert(op.getResult(0));
    const auto ops = llvm::to_vector(llvm::make_pointer_range(mod.without_terminator()));
    e.setInsertionPoint(mod.getTerminator());
    adjoints[mod.getTerminator()->getOperand(0)] = {e.f32(1), e.flag(true)};
    for (Operation *op : llvm::reverse(ops))
      if (varying.contains(op->getResult(0)) && adjoints.contains(op->getResult(0)) &&
          !isa<lw::AuxLoadOp>(op)) {
        e.loc = op->getLoc();
        own = adjoints.at(op->getResult(0));
        if (!pullBack(op))
          unknown = op;
      }
  }

  Value derivativeBy(Value input) {
    return adjoints.contains(input) ? adjoints.at(input).settled().f32() : e.f32(0);
  }

  Operation *unknown = nullptr; ///< An op that has no rule.

private:
  /// Adds to the adjoint of `operand`, where `flows` holds. Nothing is built for a constant.
  void pass(Value operand, function_ref<Val()> slope, function_ref<Val()> flows = nullptr) {
    if (!varying.contains(operand))
      return;
    const Adjoint part{slope(), flows ? own.reaches & flows() : own.reaches};
    if (const auto [sum, isFirst] = adjoints.try_emplace(operand, part); !isFirst)
      sum->second = {sum->second.settled() + part.settled(), sum->second.reaches | part.reaches};
  }

  bool pullBack(Operation *op) {
    const Val g = own.slope, result = e.wrap(op->getResult(0));
    const Val x = e.wrap(op->getOperand(0)), y = e.wrap(op->getOperands().back());
    const auto same = [&] { return g; };
    const auto unary = [&](function_ref<Val()> slope) { return pass(x, slope), true; };
    const auto binary = [&](function_ref<Val()> byX, function_ref<Val()> byY) {
      return pass(x, byX), pass(y, byY), true;
    };
    return TypeSwitch<Operation *, bool>(op)
        .Case([&](arith::AddFOp) { return binary(same, same); })
        .Case([&](arith::SubFOp) { return binary(same, [&] { return -g; }); })
        .Case([&](arith::MulFOp) { return binary([&] { return g * y; }, [&] { return g * x; }); })
        .Case([&](arith::DivFOp) {
          return binary([&] { return g / y; }, [&] { return -g * (result / y); });
        })
        .Case([&](arith::RemFOp) {
          return binary(same, [&] { return -g * e.fold<math::FloorOp>((x - result) / y + 0.5); });
        })
        .Case([&](arith::NegFOp) { return unary([&] { return -g; }); })
        .Case<arith::ExtFOp, arith::TruncFOp>(
            [&](auto) { return unary([&] { return g.to(x.type()); }); })
        .Case([&](arith::SelectOp choice) {
          pass(choice.getTrueValue(), same, [&] { return x; });
          pass(y, same, [&] { return !x; });
          return true;
        })
        .Case<arith::MinNumFOp, arith::MaxNumFOp, arith::MinimumFOp, arith::MaximumFOp>([&](auto) {
          const bool clamps = op->hasAttr(lw::clampsAttr);
          const auto shared = [&] { return clamps ? g : select(x == y, g * 0.5, g); };
          pass(x, shared, [&] { return x == result; });
          pass(y, shared, [&] { return clamps ? x != result : y == result; });
          return true;
        })
        .Case([&](math::AbsFOp) {
          return pass(x, [&] { return select(x < 0.0, -g, g); }, [&] { return x != 0.0; }), true;
        })
        // In a sigmoid far below 0, the power is infinite and its adjoint 0.
        .Case<math::ExpOp, math::Exp2Op>([&](auto) {
          const double factor = isa<math::ExpOp>(op) ? 1 : std::numbers::ln2;
          return pass(x, [&] { return g * result * factor; }, [&] { return g != 0.0; }), true;
        })
        .Case([&](math::LogOp) { return unary([&] { return g / x; }); })
        .Case([&](math::Log2Op) { return unary([&] { return g / x * std::numbers::log2e; }); })
        .Case([&](math::SqrtOp) { return unary([&] { return g * 0.5 / result; }); })
        .Case([&](math::RsqrtOp) { return unary([&] { return g * -0.5 * (result / x); }); })
        .Case([&](math::SinOp) { return unary([&] { return g * e.fold<math::CosOp>(x); }); })
        .Case([&](math::CosOp) { return unary([&] { return -g * e.fold<math::SinOp>(x); }); })
        .Case([&](math::TanhOp) { return unary([&] { return g * (1.0 - result * result); }); })
        .Case([&](math::PowFOp) {
          pass(
              x, [&] { return g * y * e.fold<math::PowFOp>(x, y - 1.0); },
              [&] { return y != 0.0; });
          pass(y, [&] { return g * result * log(x); }, [&] { return (x != 0.0) | (y < 0.0); });
          return true;
        })
        .Case<math::FloorOp, math::CeilOp>([](auto) { return true; })
        .Default(false);
  }

  Emitter e;
  DenseSet<Value> varying; ///< The floats that depend on an input.
  DenseMap<Value, Adjoint> adjoints;
  Adjoint own; ///< Of the op in hand.
};

LogicalResult differentiate(Block &mod, ArrayAttr learnt) {
  auto inputs = llvm::filter_to_vector(ValueRange(mod.getArguments()),
                                       [](Value argument) { return argument.getType().isF32(); });
  for (lw::AuxLoadOp load : mod.getOps<lw::AuxLoadOp>())
    if (llvm::is_contained(learnt, load.getTensorAttr())) {
      inputs.push_back(load);
      load->setAttr(lw::derivativeAttr,
                    Builder(load).getI32IntegerAttr(static_cast<int>(inputs.size())));
    }
  ReverseSweep sweep(mod, inputs);
  if (sweep.unknown)
    return sweep.unknown->emitOpError("has no derivative");
  Operation *yield = mod.getTerminator();
  for (const Value input : inputs)
    yield->insertOperands(yield->getNumOperands(), sweep.derivativeBy(input));
  return success();
}

struct Differentiate : impl::DifferentiateBase<Differentiate> {
  void runOnOperation() override {
    for (lw::Backward op : getOperation().getOps<lw::Backward>()) {
      if (op->hasAttr(lw::differentiatedAttr))
        continue;
      for (const Mod &mod : modsOf(op)) {
        if (!mod.form || mod.form->isMask || mod.region->empty())
          continue;
        if (failed(differentiate(mod.region->front(), op.getLearnt())))
          return signalPassFailure();
        op->setAttr(lw::differentiatedAttr, UnitAttr::get(&getContext()));
      }
    }
  }
};

} // namespace
} // namespace lanewise
