#include "compiler/Target/Backend.h"
#include "compiler/Target/Nvidia/Chip.h"
#include "compiler/Target/Nvidia/Passes.h"
#include "compiler/Target/Nvidia/Ptxas.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace lanewise {
namespace {

/// TMA reads its map where the launch put it, which takes a grid constant.
void markTensorMap(llvm::Argument &argument) {
  constexpr int bytes = 128;
  llvm::LLVMContext &context = argument.getContext();
  llvm::AttrBuilder attributes(context);
  attributes.addByValAttr(llvm::ArrayType::get(llvm::Type::getInt8Ty(context), bytes));
  attributes.addAlignmentAttr(64).addAttribute("nvvm.grid_constant");
  argument.addAttrs(attributes);
}

/// Pure assembly may be merged or dropped. The rest may involve other threads, so LLVM must not
/// change which threads reach it together.
void markAssembly(llvm::CallInst &call) {
  call.setDoesNotThrow();
  if (llvm::cast<llvm::InlineAsm>(call.getCalledOperand())->hasSideEffects())
    return call.setConvergent();
  call.setDoesNotAccessMemory();
  call.addFnAttr(llvm::Attribute::WillReturn);
}

/// The earliest that has its instructions, so that most kernels need no more than CUDA 12.0.
const char *versionOf(llvm::StringRef ptx) {
  if (ptx.contains(".shared::cta.global"))
    return "8.6";
  if (ptx.contains("m16n8k32"))
    return "8.4";
  return ptx.contains("red.global.add.v2") ? "8.1" : "8.0";
}

/// ptxas negates a 16-bit integer in 32 bits and forgets to wrap it, so that -32768 becomes 32768.
/// LLVM narrows to 16 bits only as it picks instructions, so those that negate are widened here.
std::string withWideNegations(llvm::StringRef ptx) {
  std::string text;
  for (const llvm::StringRef line : llvm::split(ptx.rtrim('\n'), '\n')) {
    const auto [name, rest] = line.ltrim().split(".s16 \t");
    if (name != "abs" && name != "neg" && name != "sub") {
      (text += line) += '\n';
      continue;
    }
    const auto [result, operands] = rest.rtrim(';').split(", ");
    const auto [first, second] = operands.split(", ");
    text += llvm::formatv("\t{{ .reg .s32 a, b; cvt.s32.s16 a, {0}; ", first);
    if (second.empty())
      text += llvm::formatv("{0}.s32 a, a; ", name);
    else
      text += llvm::formatv("cvt.s32.s16 b, {0}; {1}.s32 a, a, b; ", second, name);
    text += llvm::formatv("cvt.u16.u32 {0}, a; }\n", result);
  }
  return text;
}

class NvidiaBackend final : public Backend {
public:
  explicit NvidiaBackend(const Target &target) : name(target.name), chip(chipOf(target)) {}

  std::string architecture() const override { return name; }
  std::string assembler() const override { return identifyPtxas(findAllPtxas()); }
  std::string describeAssembler() const override {
    std::string text;
    for (const std::string &program : findAllPtxas())
      text += program + " (" + releaseOf(program) + "), else ";
    return text + "the driver";
  }

  void addLowering(mlir::OpPassManager &passes) const override {
    passes.addPass(createExpandNvidiaMath({name}));
    passes.addPass(mlir::createCSEPass());
    passes.addPass(createTileToPtx({name}));
  }

  void addAssembly(mlir::OpPassManager &passes) const override {
    passes.addPass(createPtxToLlvm());
  }

  std::unique_ptr<llvm::TargetMachine> createMachine() const override {
    const llvm::Triple triple("nvptx64-nvidia-cuda");
    const llvm::Target &target = llvmTarget(triple, [] {
      LLVMInitializeNVPTXTargetInfo();
      LLVMInitializeNVPTXTarget();
      LLVMInitializeNVPTXTargetMC();
      LLVMInitializeNVPTXAsmPrinter();
    });
    return std::unique_ptr<llvm::TargetMachine>(target.createTargetMachine(
        triple, chip.ptx, "+ptx80", {}, std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Less));
  }

  void prepare(llvm::Module &module, const Kernel &kernel) const override {
    module.appendModuleInlineAsm(
        (".extern .shared .align 1024 .b8 " + ptxSharedSymbol + "[];").str());
    llvm::Function &function = *module.getFunction(kernel.name);
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.setConvergent();
    function.addFnAttr("nvvm.maxntid", std::to_string(kernel.threads));
    // A kernel with buffers may take every register; ptxas sizes the others for many blocks.
    if (kernel.sharedBytes > 0 && !function.hasFnAttribute("nvvm.minctasm"))
      function.addFnAttr("nvvm.minctasm", "1");
    for (auto [argument, description] : llvm::zip_equal(function.args(), kernel.args))
      if (std::holds_alternative<TensorMap>(description))
        markTensorMap(argument);
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction); call && call->isInlineAsm())
        markAssembly(*call);
  }

  std::string assembly(llvm::Module &module, llvm::TargetMachine &machine) const override {
    std::string ptx = withWideNegations(Backend::assembly(module, machine));
    const std::string least = ".version 8.0";
    ptx.replace(ptx.find(least), least.size(), std::string(".version ") + versionOf(ptx));
    return retargeted(std::move(ptx), chip.cubin);
  }

  void assemble(llvm::Module &module, llvm::TargetMachine &machine, Kernel &kernel) const override {
    std::string ptx = assembly(module, machine);
    for (const std::string &program : findAllPtxas()) {
      if (runPtxas(program, ptx, chip.cubin, kernel)) {
        kernel.ptx = std::move(ptx);
        return;
      }
    }
    kernel.format = CodeFormat::Ptx;
    kernel.code = std::move(ptx);
  }

private:
  std::string name;
  const CudaTarget &chip;
};

} // namespace

std::unique_ptr<Backend> createNvidiaBackend(const Target &target) {
  return std::make_unique<NvidiaBackend>(target);
}

} // namespace lanewise
