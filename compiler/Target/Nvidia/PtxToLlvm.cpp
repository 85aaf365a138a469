#include "compiler/Target/Gpu/GlobalAccess.h"
#include "compiler/Target/Nvidia/Passes.h"
#include "dialects/Ptx/Ptx.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_PTXTOLLVM
#include "compiler/Target/Nvidia/Passes.h.inc"

namespace {

using llvm::formatv;

// In each text, $0 onwards are the op's results and then its operands.

/// "{$first, $first+1, ...}"
std::string list(size_t first, size_t count) {
  std::string text = "{";
  for (size_t i = 0; i < count; ++i)
    text += (i > 0 ? ", $" : "$") + std::to_string(first + i);
  return text + "}";
}

const char *nameOfHalf(Type element) { return element.isBF16() ? "bf16" : "f16"; }

/// The depth and the types of a matrix instruction, with `between` them: "k16.f32.f16.f16", say.
std::string productSuffix(Type element, const char *between = "") {
  const bool fp8 = tile::isE4m3(element);
  return formatv("k{0}{1}.f32.{2}.{2}", fp8 ? 32 : 16, between, fp8 ? "e4m3" : nameOfHalf(element));
}

/// ".shared.v2.b32", say.
std::string accessSuffix(Value address, TypeRange values) {
  return formatv(".{0}{1}.b{2}", address.getType().isInteger(32) ? "shared" : "global",
                 values.size() > 1 ? ".v" + std::to_string(values.size()) : "",
                 values[0].getIntOrFloatBitWidth());
}

std::string textOf(ptx::WgmmaOp op) {
  const size_t results = op.getNumResults();
  const size_t rhs = results + op.getLhs().size();
  const bool lhsIsShared = !op.getLhsSteps().empty();
  std::string transposes;
  if (!tile::isE4m3(op.getElement()))
    transposes = (lhsIsShared ? ", " + std::to_string(int{op.getLhsRowsAreDepth()}) : "") + ", " +
                 std::to_string(int{op.getRhsRowsAreDepth()});
  // A step never carries into a descriptor's high word, and a wide sum would cost twice as much.
  auto stepped = [](char name, size_t operand, int offset) {
    return formatv("mov.b64 {{low, high}, ${1};\n\tadd.s32 low, low, {2};\n\t"
                   "mov.b64 {0}, {{low, high};\n\t",
                   name, operand, offset)
        .str();
  };
  std::string text =
      "{\n\t.reg .b64 a, b;\n\t.reg .b32 low, high;\n\twgmma.fence.sync.aligned;\n\t";
  for (auto [step, offset] : llvm::enumerate(op.getRhsSteps())) {
    if (lhsIsShared)
      text += stepped('a', results, op.getLhsSteps()[step]);
    text += stepped('b', rhs, offset);
    text += formatv("wgmma.mma_async.sync.aligned.m64n{0}{1} {2}, {3}, b, {4}, 1, 1{5};\n\t",
                    2 * results, productSuffix(op.getElement()), list(0, results),
                    lhsIsShared ? "a" : list(results + 4 * step, 4),
                    step > 0 || !op.getAcc().empty() ? 1 : 0, transposes);
  }
  return text + "wgmma.commit_group.sync.aligned;\n\t}";
}

std::string textOf(ptx::ReadIfOp op) {
  const size_t count = op.getNumResults();
  std::string text;
  for (size_t i = 0; i < count; ++i)
    text += formatv("mov.b32 ${0}, 0;\n\t", i);
  return text + formatv("@${0} ld.global.nc.L1::no_allocate.v{1}.b32 {2}, [${1}];", count + 1,
                        count, list(0, count))
                    .str();
}

std::string memoryText(Operation *op) {
  using namespace ptx;
  return TypeSwitch<Operation *, std::string>(op)
      .Case([](SharedBaseOp) { return formatv("mov.u32 $0, {0};", ptxSharedSymbol); })
      .Case([](LoadOp load) {
        const size_t count = load.getNumResults();
        return formatv("ld{0} {1}, [${2}];", accessSuffix(load.getAddress(), load.getResultTypes()),
                       list(0, count), count)
            .str();
      })
      .Case([](ReadIfOp read) { return textOf(read); })
      .Case([](AtomicAddOp) { return "atom.global.add.u32 $0, [$1], $2;"; })
      .Case([](AddOp add) {
        if (add.getValues().size() == 2)
          return "red.global.add.v2.f32 [$0], {$1, $2};";
        return add.getValues()[0].getType().isF32() ? "red.global.add.f32 [$0], $1;"
                                                    : "red.global.add.u64 [$0], $1;";
      })
      .Case([](AwaitValueOp) {
        return "{\n\t.reg .pred p;\n\t.reg .b32 seen;\nagain:\n\t"
               "ld.acquire.gpu.global.b32 seen, [$0];\n\tsetp.ne.b32 p, seen, $1;\n\t"
               "@p bra again;\n\t}";
      })
      .Case([](StoreReleaseOp) { return "st.release.gpu.global.b32 [$0], $1;"; })
      .Case([](StoreOp store) {
        return formatv("st{0} [$0], {1};",
                       accessSuffix(store.getAddress(), store.getValues().getTypes()),
                       list(1, store.getValues().size()));
      })
      .Case([](LdMatrixOp load) {
        return formatv("ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {1}, [$4];",
                       load.getTransposed() ? ".trans" : "", list(0, 4));
      })
      .Case([](StMatrixOp store) {
        return formatv("stmatrix.sync.aligned.m8n8.x4{0}.shared.b16 [$0], {1};",
                       store.getTransposed() ? ".trans" : "", list(1, 4));
      })
      .Case([](CpAsyncOp copy) {
        // A predicate costs no instruction, where a size costs several.
        return formatv("{{\n\t.reg .pred p;\n\tsetp.eq.u32 p, $2, 0;\n\t"
                       "cp.async.{0}.shared.global [$0], [$1], {1}, p;\n\t}",
                       copy.getBytes() == 16 ? "cg" : "ca", copy.getBytes());
      })
      .Case([](CpAsyncWaitOp) { return "cp.async.wait_all;"; })
      .Case([](CpAsyncArriveOp) { return "cp.async.mbarrier.arrive.shared.b64 [$0];"; })
      .Case([](TmaLoadOp copy) {
        return formatv("cp.async.bulk.tensor.{0}d.shared::{2}.global.mbarrier::complete_tx::"
                       "bytes [$0], [$2, {1}], [$1];",
                       copy.getCoordinates().size(), list(3, copy.getCoordinates().size()),
                       copy.getOwnBlock() ? "cta" : "cluster");
      })
      .Case([](TmaStoreOp copy) {
        return formatv("cp{0}.async.bulk.tensor.{1}d.global.shared::cta{2}.tile.bulk_group "
                       "[$1, {3}], [$0];",
                       copy.getAdd() ? ".reduce" : "", copy.getCoordinates().size(),
                       copy.getAdd() ? ".add" : "", list(2, copy.getCoordinates().size()));
      })
      .Case([](BulkCommitOp) { return "cp.async.bulk.commit_group;"; })
      .Case([](BulkWaitOp wait) {
        return formatv("cp.async.bulk.wait_group{0} {1};", wait.getRead() ? ".read" : "",
                       wait.getPending());
      })
      .Case([](FenceGlobalProxyOp) { return "fence.proxy.async.global;"; })
      .Case([](FenceProxyOp) { return "fence.proxy.async.shared::cta;"; })
      .Case([](MbarrierInitOp init) {
        return formatv("mbarrier.init.shared.b64 [$0], {0};", init.getCount());
      })
      .Case([](MbarrierArriveOp) { return "mbarrier.arrive.shared.b64 _, [$0];"; })
      .Case([](MbarrierExpectOp) { return "mbarrier.expect_tx.relaxed.cta.shared.b64 [$0], $1;"; })
      .Case([](MbarrierWaitOp wait) {
        // A warp that polls without sleeping takes issue slots from the one it waits for.
        return formatv(
            "{{\n\t.reg .pred p;\nagain:\n\tmbarrier.{0}_wait.parity.shared.b64 p, [$0], "
            "$1;\n\t{1}@!p bra again;\n\t}",
            wait.getPolls() ? "test" : "try", wait.getPolls() ? "@!p nanosleep.u32 20;\n\t" : "");
      })
      .Default(std::string());
}

/// Empty for an op that needs no assembly.
std::string textOf(Operation *op) {
  using namespace ptx;
  return TypeSwitch<Operation *, std::string>(op)
      .Case([](tile::BlockIdOp) { return "mov.u32 $0, %ctaid.x;"; })
      .Case([](tile::BlockCountOp) { return "mov.u32 $0, %nctaid.x;"; })
      .Case([](ThreadIdOp) { return "mov.u32 $0, %tid.x;"; })
      .Case([](ElectOp) { return "elect.sync _|$0, -1;"; })
      .Case([](ShuffleOp shuffle) {
        return formatv("shfl.sync.{0}.b32 $0, $1, $2, 31, -1;", stringifyEnum(shuffle.getKind()));
      })
      .Case([](VoteAnyOp) { return "vote.sync.any.pred $0, $1, -1;"; })
      .Case([](BarrierOp barrier) {
        return formatv("bar.{0} $0, {1};", barrier.getWait() ? "sync" : "arrive",
                       barrier.getThreads());
      })
      .Case([](SetMaxNRegOp set) {
        return formatv("setmaxnreg.{0}.sync.aligned.u32 {1};", set.getRaise() ? "inc" : "dec",
                       set.getCount());
      })
      .Case([](LaunchDependentsOp) { return "griddepcontrol.launch_dependents;"; })
      .Case([](GridWaitOp) { return "griddepcontrol.wait;"; })
      .Case([](ApproxOp approx) {
        const bool flushes =
            llvm::is_contained({Function::Ex2, Function::Rcp}, approx.getFunction());
        return formatv("{0}.approx{1}.f32 $0, $1;", stringifyEnum(approx.getFunction()),
                       flushes ? ".ftz" : "");
      })
      .Case([](PackOp pack) {
        return formatv("cvt.rn.{0}x2.f32 $0, $2, $1;", nameOfHalf(pack.getElement()));
      })
      .Case([](PackE4m3Op) { return "cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1;"; })
      .Case([](UnpackE4m3Op) { return "cvt.rn.f16x2.e4m3x2 $0, $1;"; })
      .Case([](FmaPairsOp fma) {
        return formatv("fma.rn.{0}x2 $0, $1, $2, $3;", nameOfHalf(fma.getElement()));
      })
      .Case([](PermuteOp) { return "prmt.b32 $0, $1, $2, $3;"; })
      .Case([](MmaOp product) {
        return formatv("mma.sync.aligned.m16n8{0}.f32 {1}, {2}, {3}, {4};",
                       productSuffix(product.getElement(), ".row.col"), list(0, 4), list(4, 4),
                       list(8, 2), list(10, 4));
      })
      .Case([](WgmmaOp product) { return textOf(product); })
      .Case([](WgmmaWaitOp wait) {
        return formatv("wgmma.wait_group.sync.aligned {0};", wait.getPending());
      })
      .Default(memoryText);
}

std::string registerClass(Type type) {
  if (!type.isInteger())
    return type.isF32() ? "f" : "l";
  const unsigned bits = type.getIntOrFloatBitWidth();
  if (bits <= 16)
    return bits == 1 ? "b" : "h";
  return bits == 32 ? "r" : "l";
}

/// How many of an op's last operands share their registers with its results.
size_t tiedOperands(Operation *op) {
  if (auto product = dyn_cast<ptx::WgmmaOp>(op))
    return product.getAcc().size();
  return isa<ptx::WgmmaWaitOp>(op) ? op->getNumOperands() : 0;
}

void replaceByAssembly(OpBuilder &b, Operation *op, const std::string &text) {
  SmallVector<std::string> constraints;
  for (const Type type : op->getResultTypes())
    constraints.push_back("=" + registerClass(type));
  const size_t untied = op->getNumOperands() - tiedOperands(op);
  for (auto [index, type] : llvm::enumerate(op->getOperandTypes()))
    constraints.push_back(index < untied ? registerClass(type) : std::to_string(index - untied));

  SmallVector<Type> types(op->getResultTypes());
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  auto assembly = LLVM::InlineAsmOp::create(
      b, op->getLoc(), types, op->getOperands(), text, llvm::join(constraints, ","),
      /*has_side_effects=*/!isPure(op), /*is_align_stack=*/false,
      LLVM::tailcallkind::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  for (OpResult result : op->getResults()) {
    Value value = assembly.getRes();
    if (op->getNumResults() > 1)
      value = LLVM::ExtractValueOp::create(b, op->getLoc(), value, result.getResultNumber());
    result.replaceAllUsesWith(value);
  }
  op->erase();
}

void passMapsByPointer(func::FuncOp kernel) {
  for (BlockArgument argument : kernel.getArguments())
    if (isa<tile::TensorMapType>(argument.getType()))
      argument.setType(LLVM::LLVMPointerType::get(kernel.getContext()));
  kernel.setType(FunctionType::get(kernel.getContext(), kernel.front().getArgumentTypes(), {}));
}

struct PtxToLlvm : impl::PtxToLlvmBase<PtxToLlvm> {
  void runOnOperation() override {
    getOperation().walk(passMapsByPointer);
    OpBuilder b(&getContext());
    getOperation().walk([&](Operation *op) {
      if (!isa_and_present<ptx::PtxDialect, tile::TileDialect>(op->getDialect()))
        return;
      b.setInsertionPoint(op);
      if (replaceGlobalAccess(b, op))
        return;
      if (const std::string text = textOf(op); !text.empty())
        replaceByAssembly(b, op, text);
    });
  }
};

} // namespace
} // namespace lanewise
