// What differs between targets on the way from tile IR to a kernel's code.
#pragma once

#include "runtime/Artifact/Artifact.h"
#include "templates/Kit/Target.h"

#include <memory>
#include <string>

namespace llvm {
class Module;
class Target;
class TargetMachine;
class Triple;
} // namespace llvm

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace lanewise {

/// One backend serves several threads at once. Making one is cheap and starts no part of LLVM.
/// Members may throw Error: none is called from a frame of MLIR's or LLVM's.
class Backend {
public:
  virtual ~Backend() = default;

  /// The architecture, with the features that its code may use.
  virtual std::string architecture() const = 0;

  /// The version of whatever `assemble` runs outside this library; empty if nothing. Every cache
  /// look-up asks, so it must start no process.
  virtual std::string assembler() const { return {}; }
  /// The same for people, which may start one.
  virtual std::string describeAssembler() const { return "built in"; }

  /// Adds the passes that take a variant's module, holding one kernel, from tile IR to ops of
  /// `arith`, `math`, `scf`, `vector`, `func` and `llvm`. They set `launch::sharedBytes`. A `math`
  /// op that is left becomes an LLVM intrinsic.
  virtual void addLowering(mlir::OpPassManager &passes) const = 0;

  /// Adds the passes that then turn the target's own ops, if it left any, into inline assembly
  /// or intrinsics.
  virtual void addAssembly(mlir::OpPassManager &passes) const {}

  /// Registers the LLVM target if need be, and makes a machine for one thread's use.
  virtual std::unique_ptr<llvm::TargetMachine> createMachine() const = 0;

  /// Sets calling conventions and attributes, before LLVM optimises. The module already has the
  /// machine's triple and data layout; `kernel` has all but its code.
  virtual void prepare(llvm::Module &module, const Kernel &kernel) const = 0;

  /// The optimised module as text for people.
  virtual std::string assembly(llvm::Module &module, llvm::TargetMachine &machine) const;

  /// Turns the optimised module into the kernel's code, format, registers and spills.
  virtual void assemble(llvm::Module &module, llvm::TargetMachine &machine,
                        Kernel &kernel) const = 0;
};

std::unique_ptr<Backend> createBackend(const Target &target);
std::unique_ptr<Backend> createAmdBackend(const Target &target);
std::unique_ptr<Backend> createNvidiaBackend(const Target &target);

/// LLVM's target for `triple`, which `initialise` registers if it is not there yet. LLVM's registry
/// is not safe among threads, so every backend goes through this.
const llvm::Target &llvmTarget(const llvm::Triple &triple, void (*initialise)());

enum class Emission { Assembly, Object };

/// Runs LLVM's code generator, after which the module is of no further use. Throws Error.
std::string generateCode(llvm::Module &module, llvm::TargetMachine &machine, Emission emission);

} // namespace lanewise
