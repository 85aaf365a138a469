#include "compiler/Compiler.h"

#include "compiler/Analysis/Passes.h"
#include "compiler/BuildId.h"
#include "compiler/Load.h"
#include "compiler/Lower.h"
#include "compiler/Registration.h"
#include "compiler/Schedule/Passes.h"
#include "compiler/Threads.h"
#include "templates/Kit/Signature/Signature.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace lanewise {
namespace {

const Target &targetNamed(const std::string &name) {
  if (const Target *target = findTarget(name))
    return *target;
  std::string choices;
  for (const Target &target : allTargets())
    choices += (choices.empty() ? "" : ", ") + std::string(target.name);
  throw badInput("unknown target '" + name + "'; the choices are " + choices);
}

/// One source on its way through the stages, which are called in order.
class Compilation {
public:
  Compilation(const Source &source, const CompileOptions &options)
      : options(options), target(targetNamed(options.target)),
        context(MLIRContext::Threading::DISABLED), diagnostics(context, originOf(source)),
        module(loadSource(context, source)) {}

  Signature signature() { return signatureOf(*module->getOps<lw::Launched>().begin(), target); }

  void applyTemplates() {
    PassManager passes(&context, ModuleOp::getOperationName());
    passes.enableVerifier(false);
    passes.addPass(createDifferentiate());
    passes.addPass(createTransposeMods());
    passes.addPass(createLaneAnalysis());
    passes.addPass(createAssumeNarrow());
    passes.addPass(createMaskBounds());
    passes.addPass(createNarrowMods());
    ScheduleOptions schedule{.target = options.target};
    for (const auto &[name, value] : options.schedule)
      schedule.overrides.push_back(name + "=" + std::to_string(value));
    passes.addPass(createSchedule(schedule));
    passes.addPass(createApplyTemplates({.target = options.target}));
    diagnostics.check(passes.run(*module), Error::Kind::BadInput);
    diagnostics.check(verify(*module), Error::Kind::Internal);
  }

  std::vector<Variant> lower(std::optional<Stage> stop) {
    return lowerVariants(*module, *createBackend(target), diagnostics, stop);
  }

  std::string text() {
    std::string printed;
    llvm::raw_string_ostream stream(printed);
    module->print(stream, OpPrintingFlags().assumeVerified());
    return printed;
  }

private:
  const CompileOptions &options;
  const Target &target;
  MLIRContext context;
  Diagnostics diagnostics;
  OwningOpRef<ModuleOp> module;
};

std::string textAfter(Compilation &compilation, Stage stage) {
  if (stage == Stage::Mlir)
    return compilation.text();
  compilation.applyTemplates();
  if (stage == Stage::Tile)
    return compilation.text();
  std::string text;
  for (const Variant &variant : compilation.lower(stage))
    for (const Kernel &kernel : variant.kernels)
      text += kernel.code;
  return text;
}

} // namespace

Artifact compile(const Source &source, const CompileOptions &options, std::optional<Stage> stop) {
  const auto artifact = std::make_shared<Artifact>(Artifact{.target = options.target});
  runDetachable([=] {
    Compilation compilation(source, options);
    artifact->signature = compilation.signature();
    compilation.applyTemplates();
    artifact->variants = compilation.lower(stop);
  });
  return std::move(*artifact);
}

std::string emit(const Source &source, const CompileOptions &options, Stage stage) {
  const auto text = std::make_shared<std::string>();
  runDetachable([=] {
    Compilation compilation(source, options);
    *text = textAfter(compilation, stage);
  });
  return std::move(*text);
}

std::vector<Variant> compileTileText(const std::string &text, const Target &target,
                                     std::optional<Stage> stop) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  Diagnostics diagnostics(context, "tiles");
  const auto module = parseSourceString<ModuleOp>(text, &context, "tiles");
  diagnostics.check(success(static_cast<bool>(module)), Error::Kind::BadInput);
  return lowerVariants(*module, *createBackend(target), diagnostics, stop);
}

std::string architectureOf(const std::string &target) {
  return createBackend(targetNamed(target))->architecture();
}

std::string describeAssembler(const std::string &target) {
  return createBackend(targetNamed(target))->describeAssembler();
}

std::string toolchainOf(const std::string &target) {
  const std::string assembler = createBackend(targetNamed(target))->assembler();
  return assembler.empty() ? buildId() : buildId() + " " + assembler;
}

} // namespace lanewise
