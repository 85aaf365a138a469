#include "compiler/Target/Amd/CodeObject.h"
#include "compiler/Target/Amd/Passes.h"
#include "compiler/Target/Backend.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace lanewise {
namespace {

/// Version 5, which every ROCm that knows gfx942 loads.
constexpr int codeObjectVersion = 500;

/// Unless told that a kernel has no use for these, LLVM reserves registers for them and has the
/// runtime set up a heap and a channel to the host.
constexpr std::array unusedInputs = {
    "completion-action", "default-queue",  "dispatch-id",   "dispatch-ptr", "flat-scratch-init",
    "heap-ptr",          "hostcall-ptr",   "lds-kernel-id", "queue-ptr",    "multigrid-sync-arg",
    "workgroup-id-y",    "workgroup-id-z", "workitem-id-y", "workitem-id-z"};

class AmdBackend final : public Backend {
public:
  explicit AmdBackend(const Target &target) : name(target.name) {}

  std::string architecture() const override { return name; }

  void addLowering(mlir::OpPassManager &passes) const override {
    passes.addPass(createExpandAmdMath());
    passes.addPass(mlir::createCSEPass());
    passes.addPass(createTileToAmd());
  }

  void addAssembly(mlir::OpPassManager &passes) const override {
    passes.addPass(createAmdToLlvm());
  }

  std::unique_ptr<llvm::TargetMachine> createMachine() const override {
    const llvm::Triple triple("amdgcn-amd-amdhsa");
    const llvm::Target &target = llvmTarget(triple, [] {
      LLVMInitializeAMDGPUTargetInfo();
      LLVMInitializeAMDGPUTarget();
      LLVMInitializeAMDGPUTargetMC();
      LLVMInitializeAMDGPUAsmPrinter();
    });
    // With no features named, the code runs whether XNACK and SRAM ECC are on or off.
    return std::unique_ptr<llvm::TargetMachine>(target.createTargetMachine(
        triple, name, "", {}, llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Default));
  }

  void prepare(llvm::Module &module, const Kernel &kernel) const override {
    module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", codeObjectVersion);
    llvm::Function &function = *module.getFunction(kernel.name);
    function.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
    function.setVisibility(llvm::GlobalValue::ProtectedVisibility);
    function.setConvergent();
    function.setDoesNotThrow();
    const std::string threads = std::to_string(kernel.threads);
    function.addFnAttr("amdgpu-flat-work-group-size", threads + "," + threads);
    function.addFnAttr("uniform-work-group-size", "true");
    function.addFnAttr("amdgpu-lds-size", std::to_string(kernel.sharedBytes));
    for (const char *input : unusedInputs)
      function.addFnAttr(std::string("amdgpu-no-") + input);
    if (!module.getFunction("llvm.amdgcn.implicitarg.ptr"))
      function.addFnAttr("amdgpu-no-implicitarg-ptr");
  }

  void assemble(llvm::Module &module, llvm::TargetMachine &machine, Kernel &kernel) const override {
    linkCodeObject(generateCode(module, machine, Emission::Object), kernel);
  }

private:
  std::string name;
};

} // namespace

std::unique_ptr<Backend> createAmdBackend(const Target &target) {
  return std::make_unique<AmdBackend>(target);
}

} // namespace lanewise
