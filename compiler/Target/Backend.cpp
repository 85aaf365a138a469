#include "compiler/Target/Backend.h"

#include "compiler/Target/Cpu/Cpu.h"
#include "runtime/Error.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace lanewise {
namespace {

/// With no handler, LLVM prints an error and exits.
void keepFirstError(const llvm::DiagnosticInfo *diagnostic, void *error) {
  std::string &message = *static_cast<std::string *>(error);
  if (diagnostic->getSeverity() != llvm::DS_Error || !message.empty())
    return;
  llvm::raw_string_ostream stream(message);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  stream << "LLVM failed: ";
  diagnostic->print(printer);
}

} // namespace

std::string Backend::assembly(llvm::Module &module, llvm::TargetMachine &machine) const {
  return generateCode(module, machine, Emission::Assembly);
}

std::unique_ptr<Backend> createBackend(const Target &target) {
  if (target.name == "cpu")
    return createCpuBackend();
  if (target.name.starts_with("gfx"))
    return createAmdBackend(target);
  return createNvidiaBackend(target);
}

const llvm::Target &llvmTarget(const llvm::Triple &triple, void (*initialise)()) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::string error;
  if (!llvm::TargetRegistry::lookupTarget(triple, error))
    initialise();
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target)
    throw Error(Error::Kind::Internal, error);
  return *target;
}

std::string generateCode(llvm::Module &module, llvm::TargetMachine &machine, Emission emission) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  const auto type = emission == Emission::Object ? llvm::CodeGenFileType::ObjectFile
                                                 : llvm::CodeGenFileType::AssemblyFile;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    throw Error(Error::Kind::Internal, "LLVM cannot emit this kind of code for the target");
  std::string error;
  module.getContext().setDiagnosticHandlerCallBack(keepFirstError, &error);
  passes.run(module);
  module.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (!error.empty())
    throw Error(Error::Kind::Internal, error);
  return std::string(code);
}

} // namespace lanewise
