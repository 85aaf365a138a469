#include "compiler/Target/Amd/Passes.h"
#include "compiler/Target/Gpu/GlobalAccess.h"
#include "dialects/Amd/Amd.h"
#include "dialects/Tile/Launch.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_AMDTOLLVM
#include "compiler/Target/Amd/Passes.h.inc"

namespace {

using Values = SmallVector<Value>;

const char *intrinsicOf(amd::Function function) {
  constexpr std::array names = {"exp2", "log", "sin", "cos", "rsq", "sqrt", "rcp"};
  return names[static_cast<size_t>(function)];
}

/// Each `lower` builds what stands for an op's results.
class Rewriter : public ImplicitLocOpBuilder {
public:
  explicit Rewriter(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Values lower(tile::BlockIdOp) { return {call("workgroup.id.x", getI32Type())}; }
  Values lower(amd::ThreadIdOp) { return {call("workitem.id.x", getI32Type())}; }
  Values lower(amd::BallotOp op) { return {call("ballot", getI64Type(), op.getFlag())}; }

  /// `hidden_block_count_x` is the first of the arguments that the runtime adds.
  Values lower(tile::BlockCountOp) {
    constexpr unsigned constantSpace = 4;
    const Value hidden = call("implicitarg.ptr", getType<LLVM::LLVMPointerType>(constantSpace));
    return {load(getI32Type(), hidden, /*invariant=*/true)};
  }

  Values lower(amd::ShuffleOp op) {
    const Value byte = arith::ShLIOp::create(*this, op.getLane(), word(2));
    const Value moved = call("ds.bpermute", getI32Type(), {byte, as(getI32Type(), op.getValue())});
    return {as(op.getType(), moved)};
  }

  Values lower(amd::BarrierOp) {
    LLVM::FenceOp::create(*this, LLVM::AtomicOrdering::release, "workgroup");
    LLVM::CallIntrinsicOp::create(*this, getStringAttr("llvm.amdgcn.s.barrier"), ValueRange());
    LLVM::FenceOp::create(*this, LLVM::AtomicOrdering::acquire, "workgroup");
    return {};
  }

  Values lower(amd::ApproxOp op) {
    return {call(intrinsicOf(op.getFunction()), getF32Type(), op.getInput())};
  }

  Values lower(amd::PackOp op) {
    const Value pair = arith::TruncFOp::create(*this, VectorType::get(2, op.getElement()),
                                               join({op.getLow(), op.getHigh()}));
    return {as(getI32Type(), pair)};
  }

  /// The backend reserves the LDS from address 0.
  Values lower(amd::SharedBaseOp) { return {word(0)}; }

  Values lower(amd::LoadOp op) {
    return split(load(vectorOf(op.getResultTypes()), pointerAt(*this, op.getAddress()), false));
  }

  Values lower(amd::ReadIfOp op) {
    const VectorType type = vectorOf(op.getResultTypes());
    auto branch = scf::IfOp::create(*this, type, op.getValid(), /*withElseRegion=*/true);
    setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(*this, load(type, pointerAt(*this, op.getAddress()), true));
    setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(*this, LLVM::ZeroOp::create(*this, type).getResult());
    setInsertionPointAfter(branch);
    return split(branch.getResult(0));
  }

  Values lower(amd::AtomicAddOp op) {
    return {LLVM::AtomicRMWOp::create(
        *this, op.getType().isF32() ? LLVM::AtomicBinOp::fadd : LLVM::AtomicBinOp::add,
        pointerAt(*this, op.getAddress()), op.getValue(), LLVM::AtomicOrdering::monotonic,
        "agent")};
  }

  Values lower(amd::AwaitValueOp op) {
    const auto test = [&](OpBuilder & /*same*/, Location, ValueRange) {
      auto seen = LLVM::LoadOp::create(*this, getI32Type(), pointerAt(*this, op.getAddress()), 4);
      seen.setOrdering(LLVM::AtomicOrdering::acquire);
      seen.setSyncscope("agent");
      scf::ConditionOp::create(
          *this, arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, seen, op.getValue()),
          ValueRange());
    };
    scf::WhileOp::create(
        *this, TypeRange(), ValueRange(), test,
        [&](OpBuilder & /*same*/, Location, ValueRange) { scf::YieldOp::create(*this); });
    return {};
  }

  Values lower(amd::StoreReleaseOp op) {
    auto store = LLVM::StoreOp::create(*this, op.getValue(), pointerAt(*this, op.getAddress()), 4);
    store.setOrdering(LLVM::AtomicOrdering::release);
    store.setSyncscope("agent");
    return {};
  }

  Values lower(amd::StoreOp op) {
    const Value values = join(op.getValues());
    LLVM::StoreOp::create(*this, values, pointerAt(*this, op.getAddress()),
                          alignmentOf(values.getType()));
    return {};
  }

  Values lower(amd::MfmaOp op) {
    const bool isBf16 = op.getElement().isBF16();
    const auto halves = VectorType::get(4, isBf16 ? getI16Type() : op.getElement());
    const Value acc = join(op.getAcc());
    // The zeros ask for no broadcast between blocks or lanes.
    const Value zero = word(0);
    return split(call(
        isBf16 ? "mfma.f32.16x16x16bf16.1k" : "mfma.f32.16x16x16f16", acc.getType(),
        {as(halves, join(op.getLhs())), as(halves, join(op.getRhs())), acc, zero, zero, zero}));
  }

private:
  Value word(int value) { return LLVM::ConstantOp::create(*this, getI32Type(), value); }

  Value as(Type type, Value value) {
    return value.getType() == type ? value : LLVM::BitcastOp::create(*this, type, value);
  }

  Value call(StringRef name, Type result, ValueRange operands = {}) {
    return LLVM::CallIntrinsicOp::create(*this, result, getStringAttr("llvm.amdgcn." + name),
                                         operands)
        ->getResult(0);
  }

  Value load(Type type, Value pointer, bool invariant) {
    auto loaded = LLVM::LoadOp::create(*this, type, pointer, alignmentOf(type));
    loaded.setInvariant(invariant);
    return loaded;
  }

  static VectorType vectorOf(TypeRange types) { return VectorType::get(types.size(), types[0]); }

  Value join(ValueRange values) {
    return vector::FromElementsOp::create(*this, vectorOf(values.getTypes()), values);
  }

  Values split(Value joined) {
    Values values;
    for (int64_t i = 0; i < cast<VectorType>(joined.getType()).getNumElements(); ++i)
      values.push_back(vector::ExtractOp::create(*this, joined, i));
    return values;
  }
};

/// LLVM bounds registers by the waves that each of a compute unit's four SIMDs must hold.
void boundRegisters(func::FuncOp kernel) {
  constexpr int64_t threadsOnAllSimds = 4 * 64, mostWaves = 8;
  const auto blocks = kernel->getAttrOfType<IntegerAttr>(tile::launch::residents);
  const auto threads = kernel->getAttrOfType<IntegerAttr>(tile::launch::threads);
  if (!blocks || !threads)
    return;
  const int64_t waves = (blocks.getInt() * threads.getInt() - 1) / threadsOnAllSimds + 1;
  Builder b(kernel);
  const Attribute bound =
      b.getStrArrayAttr({"amdgpu-waves-per-eu", std::to_string(std::min(waves, mostWaves))});
  kernel->setAttr("passthrough", b.getArrayAttr(bound));
}

struct AmdToLlvm : impl::AmdToLlvmBase<AmdToLlvm> {
  void runOnOperation() override {
    using namespace amd;
    getOperation().walk(boundRegisters);
    getOperation().walk([](Operation *op) {
      Rewriter rewriter(op);
      if (replaceGlobalAccess(rewriter, op))
        return;
      TypeSwitch<Operation *>(op)
          .Case<tile::BlockIdOp, tile::BlockCountOp, ThreadIdOp, ShuffleOp, BallotOp, BarrierOp,
                ApproxOp, PackOp, SharedBaseOp, LoadOp, ReadIfOp, AtomicAddOp, AwaitValueOp,
                StoreReleaseOp, StoreOp, MfmaOp>([&](auto typed) {
            op->replaceAllUsesWith(rewriter.lower(typed));
            op->erase();
          });
    });
  }
};

} // namespace
} // namespace lanewise
