#include "compiler/Target/Cpu/Cpu.h"
#include "compiler/Target/Cpu/Lowering.h"
#include "dialects/Tile/Launch.h"
#include "templates/Kit/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
#define GEN_PASS_DEF_TILETOCPU
#include "compiler/Target/Cpu/Passes.h.inc"
} // namespace lanewise

namespace lanewise::cpu {
namespace {

/// The arguments of `CodeFormat::HostObject`'s entry.
enum EntryArg : uint8_t { Words, BlockId, BlockCount, ScratchBase };

bool isMatrixOp(Operation *op) {
  return isa<tile::MapOp, tile::ReduceOp, tile::AnyOp, tile::MatmulOp, tile::LoadOp, tile::StoreOp,
             tile::AllocOp, tile::StageOp, tile::GatherOp, tile::PutOp, tile::ScanOp,
             tile::TransposeOp, tile::ConvertLayoutOp, tile::RealRowsOp>(op);
}

bool isScalarOp(Operation *op) {
  return isa<tile::BlockIdOp, tile::BlockCountOp, tile::ThreadIdOp, tile::ShuffleOp, tile::ReadOp,
             tile::FetchOp, tile::WriteOp, tile::ClaimOp, tile::AllowNextOp, tile::AwaitPriorOp,
             tile::SyncOp, tile::EnterOp, tile::LeaveOp>(op);
}

LogicalResult checkResult(Operation *op, Value result) {
  const Type type = result.getType();
  const bool isBuffer = isa<tile::BufferType>(type);
  if (!isBuffer && !isTile(type))
    return success();
  if (!isMatrixOp(op) &&
      (isBuffer || !isa<scf::IfOp, scf::ForOp, scf::WhileOp, arith::SelectOp, tile::WaitOp>(op)))
    return op->emitOpError("cannot give ") << type << " on the CPU";
  const int rows = tile::shapeOf(type).row;
  if ((isBuffer ? isReadAsTile(result) : rows != 1) && rows % panelRows != 0)
    return op->emitOpError("needs a multiple of ") << panelRows << " rows on the CPU";
  return success();
}

LogicalResult check(Operation *op) {
  if (isa_and_nonnull<tile::TileDialect>(op->getDialect()) && !isMatrixOp(op) && !isScalarOp(op) &&
      !isa<tile::WaitOp, tile::YieldOp>(op))
    return op->emitOpError("has no meaning on the CPU");
  if (auto matmul = dyn_cast<tile::MatmulOp>(op);
      matmul && !matmul.getRhs().getType().getElement().isF32())
    return op->emitOpError("needs f32 operands on the CPU");
  const tile::Along along =
      TypeSwitch<Operation *, tile::Along>(op)
          .Case<tile::ReduceOp, tile::ScanOp>([](auto typed) { return typed.getAlong(); })
          .Default(tile::Along::Rows);
  if (along != tile::Along::Rows && tile::shapeOf(op->getOperand(0).getType()).row == 1)
    return op->emitOpError("needs a multiple of ") << panelRows << " rows on the CPU";
  if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
    const auto [rows, cols] = tile::shapeOf(reduce.getType());
    if (along == tile::Along::Cols ? rows != 1 : cols != 1)
      return op->emitOpError("must give one ")
             << (along == tile::Along::Cols ? "row" : "column") << " on the CPU";
  }
  if (isa<tile::MapOp>(op->getParentOp()) &&
      (op->getNumRegions() != 0 || llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>)))
    return op->emitOpError("cannot be vectorised");
  return success(llvm::all_of(op->getResults(),
                              [&](Value result) { return succeeded(checkResult(op, result)); }));
}

/// A matmul's left operand is read by columns of its rows, so a transposed one is turned first.
void transposeLeftOperands(func::FuncOp kernel) {
  kernel.walk([](tile::MatmulOp op) {
    if (!op.getLhsTransposed())
      return;
    Emitter b(op);
    const auto [rows, cols] = tile::shapeOf(op.getLhs().getType());
    const Type element = tile::elementOf(op.getLhs().getType());
    const Value held =
        b.make<tile::LoadOp>(RankedTensorType::get({rows, cols}, element), op.getLhs());
    op.getLhsMutable().set(
        b.make<tile::TransposeOp>(RankedTensorType::get({cols, rows}, element), held));
    op.setLhsTransposed(false);
  });
}

/// Leaves `scf` ops as the only ones that hand a tile on.
void removeAliases(func::FuncOp kernel) {
  kernel.walk([](tile::WaitOp op) {
    op.replaceAllUsesWith(op.getInput());
    op.erase();
  });
  kernel.walk([](arith::SelectOp op) {
    if (!isTile(op.getType()))
      return;
    auto yield = [](Value value) {
      return [value](OpBuilder &b, Location loc) { scf::YieldOp::create(b, loc, value); };
    };
    Emitter b(op);
    op->replaceAllUsesWith(scf::IfOp::create(b, op.getCondition(), yield(op.getTrueValue()),
                                             yield(op.getFalseValue())));
    op.erase();
  });
}

void adoptEntrySignature(func::FuncOp kernel) {
  Block &entry = kernel.front();
  Emitter b(&entry.front());
  const unsigned count = entry.getNumArguments();
  const Type pointer = b.getType<LLVM::LLVMPointerType>();
  const SmallVector<Type> types = {pointer, b.getI32Type(), b.getI32Type(), pointer};
  entry.addArguments(types, SmallVector<Location>(types.size(), kernel.getLoc()));
  for (unsigned i = 0; i < count; ++i) {
    Value old = entry.getArgument(i);
    const Value word = b.advance(entry.getArgument(count + Words), b.getI64Type(), b.index(i));
    old.replaceAllUsesWith(b.load(old.getType(), word));
  }
  entry.eraseArguments(0, count);
  kernel.removeArgAttrsAttr();
  kernel.setType(b.getFunctionType(types, {}));
  kernel.setArgAttr(ScratchBase, LLVM::LLVMDialect::getNoAliasAttrName(), b.getUnitAttr());
  kernel.setArgAttr(ScratchBase, LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(64));
}

template <class Range> BitVector tilesAmong(Range values) {
  BitVector tiles;
  for (const Value value : values)
    tiles.push_back(isTile(value.getType()));
  return tiles;
}

/// Replaces an `scf` op by one without its tiles, which nothing uses any more.
void stripTiles(Operation *op) {
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), {}, op->getAttrs());
  SmallVector<Value> kept;
  for (const Value result : op->getResults())
    if (!isTile(result.getType()))
      kept.push_back(result);
  state.addTypes(ValueRange(kept).getTypes());
  for (Region &region : op->getRegions()) {
    for (Block &block : region)
      block.eraseArguments(tilesAmong(block.getArguments()));
    state.addRegion()->takeBody(region);
  }
  Operation *stripped = OpBuilder(op).create(state);
  for (auto [old, fresh] : llvm::zip_equal(kept, stripped->getResults()))
    old.replaceAllUsesWith(fresh);
  op->erase();
}

void eraseMatrices(func::FuncOp kernel) {
  kernel.walk([](Operation *op) {
    if (isa<scf::SCFDialect>(op->getDialect()))
      op->eraseOperands(tilesAmong(op->getOperands()));
  });
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isMatrixOp(op))
      op->erase();
    else if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op))
      stripTiles(op);
  });
}

/// A read in a vectorised map has a vector of addresses by now.
Value lowerRead(Emitter &b, Value address, Type type) {
  return isa<VectorType>(address.getType()) ? b.gather(getElementTypeOrSelf(type), address)
                                            : b.load(type, b.pointerTo(address));
}

void awaitPlace(Emitter &b, tile::EnterOp op) {
  auto test = [&](OpBuilder & /*same*/, Location, ValueRange) {
    auto seen = LLVM::LoadOp::create(b, b.getI32Type(), b.pointerTo(op.getCounter()), 4);
    seen.setOrdering(LLVM::AtomicOrdering::acquire);
    scf::ConditionOp::create(b, b.is(seen, Emitter::Int::ne, op.getPlace()), ValueRange());
  };
  auto pause = [&](OpBuilder & /*same*/, Location, ValueRange) {
    LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86.sse2.pause"), ValueRange());
    scf::YieldOp::create(b);
  };
  scf::WhileOp::create(b, TypeRange(), ValueRange(), test, pause);
}

/// The op's result, or null if it has none. A block is one thread, and kernels do not overlap.
Value lowerScalar(Operation *op, func::FuncOp kernel) {
  Emitter b(op);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](tile::BlockIdOp) { return kernel.getArgument(BlockId); })
      .Case([&](tile::BlockCountOp) { return kernel.getArgument(BlockCount); })
      .Case([&](tile::ThreadIdOp) { return b.number(b.getI32Type(), 0); })
      .Case([&](tile::ShuffleOp shuffle) { return shuffle.getValue(); })
      .Case<tile::ReadOp, tile::FetchOp>(
          [&](auto read) { return lowerRead(b, op->getOperand(0), read.getType()); })
      .Case([&](tile::WriteOp write) {
        b.store(write.getValue(), b.pointerTo(write.getAddress()));
        return Value();
      })
      .Case([&](tile::ClaimOp claim) {
        const Value counter = b.pointerTo(claim.getAddress());
        return b.make<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::add, counter,
                                         b.number(b.getI32Type(), 1),
                                         LLVM::AtomicOrdering::monotonic);
      })
      .Case([&](tile::EnterOp enter) {
        awaitPlace(b, enter);
        return Value();
      })
      .Case([&](tile::LeaveOp leave) {
        LLVM::StoreOp::create(b, b.addi(leave.getPlace(), 1), b.pointerTo(leave.getCounter()), 4)
            .setOrdering(LLVM::AtomicOrdering::release);
        return Value();
      })
      .Default(Value());
}

void lowerScalars(func::FuncOp kernel) {
  kernel.walk([&](Operation *op) {
    if (!isScalarOp(op))
      return;
    if (const Value value = lowerScalar(op, kernel))
      op->getResult(0).replaceAllUsesWith(value);
    op->erase();
  });
}

LogicalResult lowerKernel(func::FuncOp kernel, const Isa &level) {
  transposeLeftOperands(kernel);
  if (kernel.walk([](Operation *op) { return WalkResult(check(op)); }).wasInterrupted())
    return failure();
  if (kernel.isExternal() || kernel.getNumResults() != 0 ||
      !llvm::all_of(kernel.getArgumentTypes(), [](Type type) { return type.isIntOrFloat(); }))
    return kernel.emitOpError("needs a body, numbers as arguments, and no result");
  removeAliases(kernel);
  adoptEntrySignature(kernel);

  Scratch scratch(kernel, kernel.getArgument(ScratchBase));
  kernel.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<tile::MapOp, tile::ReduceOp, tile::AnyOp, tile::GatherOp, tile::LoadOp, tile::StoreOp,
              tile::PutOp, tile::ScanOp, tile::TransposeOp, tile::ConvertLayoutOp>(
            [&](auto typed) { lower(typed, scratch); })
        .Case([&](tile::MatmulOp matmul) { lower(matmul, scratch, level); })
        .Default([&](Operation *other) { lowerHandovers(other, scratch); });
  });
  eraseMatrices(kernel);
  lowerScalars(kernel);

  const int limit = findTarget("cpu")->sharedBytes;
  if (scratch.bytes() > limit)
    return kernel.emitError("the kernel needs ")
           << scratch.bytes() << " bytes of scratch, but a block has " << limit;
  kernel->setAttr(tile::launch::sharedBytes,
                  Builder(kernel).getI32IntegerAttr(static_cast<int32_t>(scratch.bytes())));
  return success();
}

} // namespace
} // namespace lanewise::cpu

namespace lanewise {
namespace {

struct TileToCpu : impl::TileToCpuBase<TileToCpu> {
  using Base::Base;

  void runOnOperation() override {
    const cpu::Isa *level = cpu::findIsa(isa.getValue(), getOperation());
    if (level == nullptr) {
      signalPassFailure();
      return;
    }
    getOperation().walk([&](func::FuncOp kernel) {
      if (failed(cpu::lowerKernel(kernel, *level)))
        signalPassFailure();
    });
  }
};

} // namespace
} // namespace lanewise
