#include "compiler/Target/Cpu/Cpu.h"
#include "compiler/Target/Cpu/Functions.h"
#include "compiler/Target/Doubles.h"
#include "compiler/Target/ExpandPow.h"
#include "compiler/Target/ExpandRemainder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_CPUEXPANDMATH
#include "compiler/Target/Cpu/Passes.h.inc"

namespace {

bool mayCallLibrary(Operation *op) {
  if (isa<math::MathDialect>(op->getDialect()))
    return !isa<math::AbsFOp, math::AbsIOp, math::CopySignOp, math::SqrtOp, math::RsqrtOp,
                math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp>(op);
  return isa<arith::MaxNumFOp, arith::MinNumFOp, arith::RemFOp>(op);
}

/// Null for an op that has no expansion.
Value expand(Operation *op, const cpu::Isa &level) {
  const Type element = getElementTypeOrSelf(op->getResult(0));
  const bool anyWidth = isa<math::FloorOp, math::CeilOp, arith::MaxNumFOp, arith::MinNumFOp>(op);
  if (!element.isF32() && !(element.isF64() && anyWidth))
    return {};
  cpu::Functions f(op, level);
  const Value x = op->getOperand(0);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::Exp2Op) { return f.exp2(x); })
      .Case([&](math::ExpOp) { return f.exp(x); })
      .Case([&](math::Log2Op) { return f.log2(x); })
      .Case([&](math::LogOp) { return f.log(x); })
      .Case([&](math::TanhOp) { return f.tanh(x); })
      .Case([&](math::SinOp) { return f.sine(x, 0); })
      .Case([&](math::CosOp) { return f.sine(x, 1); })
      .Case([&](math::FloorOp) { return f.floor(x); })
      .Case([&](math::CeilOp) { return f.ceil(x); })
      .Case([&](math::FmaOp fma) { return f.fma(x, fma.getB(), fma.getC()); })
      .Case([&](arith::MaxNumFOp max) {
        return f.extremum(x, arith::CmpFPredicate::OGT, max.getRhs());
      })
      .Case([&](arith::MinNumFOp min) {
        return f.extremum(x, arith::CmpFPredicate::OLT, min.getRhs());
      })
      .Default(Value());
}

struct CpuExpandMath : impl::CpuExpandMathBase<CpuExpandMath> {
  using Base::Base;

  void runOnOperation() override {
    const cpu::Isa *level = cpu::findIsa(isa.getValue(), getOperation());
    if (level == nullptr) {
      signalPassFailure();
      return;
    }
    cpu::expandNarrowFloats(getOperation(), *level);
    expandPow(getOperation());
    expandDoubles(getOperation());
    expandRemainder(getOperation());
    getOperation().walk([&](Operation *op) {
      if (!mayCallLibrary(op))
        return;
      if (const Value expanded = expand(op, *level)) {
        op->getResult(0).replaceAllUsesWith(expanded);
        op->erase();
        return;
      }
      op->emitOpError("is not supported on the CPU");
      signalPassFailure();
    });
  }
};

} // namespace
} // namespace lanewise
