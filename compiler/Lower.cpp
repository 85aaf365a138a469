#include "compiler/Lower.h"

#include "compiler/Describe.h"
#include "compiler/Registration.h"
#include "compiler/Target/ToLlvm.h"
#include "compiler/Threads.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A kernel by itself, in a copy of its variant's module.
OwningOpRef<ModuleOp> isolate(ModuleOp variant, func::FuncOp function) {
  OwningOpRef<ModuleOp> alone = ModuleOp::create(variant.getLoc());
  alone.get()->setAttrs(variant->getAttrDictionary());
  function->moveBefore(alone->getBody(), alone->getBody()->end());
  return alone;
}

/// Threads can share a context only while none of them loads a dialect.
void shareAmongThreads(MLIRContext &context, const Backend &backend) {
  DialectRegistry registry;
  registerDialects(registry);
  registerTranslation(registry);
  OpPassManager passes(ModuleOp::getOperationName());
  backend.addLowering(passes);
  backend.addAssembly(passes);
  passes.getDependentDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  context.enableMultithreading();
}

void lowerKernel(ModuleOp module, Kernel &kernel, const Backend &backend, Diagnostics &diagnostics,
                 std::optional<Stage> stop) {
  PassManager passes(module.getContext(), ModuleOp::getOperationName());
  passes.enableVerifier(false);
  backend.addLowering(passes);
  if (stop != Stage::Thread)
    backend.addAssembly(passes);
  diagnostics.check(passes.run(module), Error::Kind::Internal);
  describeLowered(module, kernel);

  if (stop == Stage::Thread) {
    llvm::raw_string_ostream stream(kernel.code);
    return module->print(stream, OpPrintingFlags().printGenericOpForm());
  }

  llvm::LLVMContext context;
  const std::unique_ptr<llvm::TargetMachine> machine = backend.createMachine();
  const std::unique_ptr<llvm::Module> translated = translateToLlvm(module, context, *machine);
  diagnostics.check(success(translated != nullptr), Error::Kind::Internal);
  backend.prepare(*translated, kernel);
  optimise(*translated, *machine);

  if (stop == Stage::Llvm)
    llvm::raw_string_ostream(kernel.code) << *translated;
  else if (stop == Stage::Asm)
    kernel.code = backend.assembly(*translated, *machine);
  else
    backend.assemble(*translated, *machine, kernel);
}

} // namespace

std::vector<Variant> lowerVariants(ModuleOp module, const Backend &backend,
                                   Diagnostics &diagnostics, std::optional<Stage> stop) {
  std::vector<Variant> variants;
  std::vector<OwningOpRef<ModuleOp>> modules;
  for (ModuleOp variant : module.getOps<ModuleOp>()) {
    variants.push_back(describeVariant(variant));
    for (const func::FuncOp function : llvm::to_vector(variant.getOps<func::FuncOp>()))
      modules.push_back(isolate(variant, function));
  }
  std::vector<Kernel *> kernels;
  for (Variant &variant : variants)
    for (Kernel &kernel : variant.kernels)
      kernels.push_back(&kernel);

  shareAmongThreads(*module.getContext(), backend);
  runOnThreads(kernels.size(), [&](size_t i) {
    lowerKernel(*modules[i], *kernels[i], backend, diagnostics, stop);
  });
  return variants;
}

} // namespace lanewise
