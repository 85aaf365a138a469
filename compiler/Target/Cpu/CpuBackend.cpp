#include "compiler/Target/Cpu/Cpu.h"
#include "compiler/Target/Cpu/Isa.h"
#include "runtime/Error.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace lanewise {
namespace {

class CpuBackend : public Backend {
public:
  std::string architecture() const override { return std::string(isa.llvmCpu); }

  std::string assembler() const override { return {}; }

  void addLowering(mlir::OpPassManager &passes) const override {
    passes.addPass(createTileToCpu({.isa = std::string(isa.name)}));
    passes.addPass(createCpuExpandMath({.isa = std::string(isa.name)}));
  }

  std::unique_ptr<llvm::TargetMachine> createMachine() const override {
    const llvm::Triple triple("x86_64-unknown-linux-gnu");
    const llvm::Target &target = llvmTarget(triple, [] {
      llvm::InitializeNativeTarget();
      llvm::InitializeNativeTargetAsmPrinter();
    });
    return std::unique_ptr<llvm::TargetMachine>(target.createTargetMachine(
        triple, isa.llvmCpu, "", {}, llvm::Reloc::PIC_, llvm::CodeModel::Small));
  }

  void prepare(llvm::Module &module, const Kernel &kernel) const override {
    llvm::Function *entry = module.getFunction(kernel.name);
    entry->setDoesNotThrow();
    // LLVM would otherwise split AVX-512's vectors in two.
    entry->addFnAttr("prefer-vector-width", "512");
    entry->addFnAttr("min-legal-vector-width", "512");
  }

  void assemble(llvm::Module &module, llvm::TargetMachine &machine, Kernel &kernel) const override {
    kernel.format = CodeFormat::HostObject;
    kernel.code = generateCode(module, machine, Emission::Object);
  }

private:
  const cpu::Isa &isa = cpu::hostIsa();
};

} // namespace

std::unique_ptr<Backend> createCpuBackend() { return std::make_unique<CpuBackend>(); }

} // namespace lanewise
