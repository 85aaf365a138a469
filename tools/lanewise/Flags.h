// What several subcommands make of their flags.
#pragma once

#include "compiler/Compiler.h"
#include "lanewise/lanewise.hpp"
#include "runtime/Cache/Cache.h"
#include "runtime/Devices/Device.h"
#include "tools/harness/Inputs.h"
#include "tools/lanewise/Commands.h"

namespace lanewise::cli {

struct SpecFile {
  std::string text;
  Spec spec;
};

/// Refuses a .mlir file, which only `readSource` takes.
SpecFile readSpec(const std::string &path);
Source readSource(const std::string &path);

/// The process's cache, which must have a directory.
Cache &diskCache();
/// Says on standard error if `artifact`, which goes into a `what`, holds PTX. Gives whether it
/// does.
bool notePtx(const Artifact &artifact, const char *what);

CompileOptions compileOptionsOf(const TargetFlags &flags);
Device &deviceOf(const LaunchFlags &flags);

/// Compiles through the public interface.
CompiledKernel compileFor(Device &device, const SpecFile &file, const LaunchFlags &flags);

/// The values of `--set`.
class Settings {
public:
  /// A name that none of `specs` has is bad input.
  Settings(const Assignments &assignments, const std::vector<SpecFile> &specs);

  /// Those that are scalars of `spec`, or of its op's launches.
  harness::Scalars scalarsFor(const Spec &spec) const;
  /// The names of the others that are sizes of random inputs.
  std::vector<std::string> sizesFor(const Spec &spec) const;

  /// The spec's example, as these settings change it.
  harness::Shape shapeFor(const Spec &spec) const;
  /// Random inputs of that shape, and the scalars to launch them with.
  harness::Tensors randomInputs(const Spec &spec, uint64_t seed) const;
  harness::Scalars randomScalars(const Spec &spec) const;
  /// The same inputs with their outputs. There must be rows to time.
  harness::Tensors tensorsToTime(const Spec &spec, uint64_t seed) const;

private:
  std::map<std::string, std::string> values;
};

using InputPaths = std::initializer_list<std::optional<std::string>>;

/// Throws if writing `output` would destroy one of `inputs`.
void refuseToOverwrite(InputPaths inputs, const std::string &output);

/// Writes what `produce` gives to the file `output`, or for "-" to standard output.
void writeOutput(const std::string &output, InputPaths inputs,
                 const std::function<std::string()> &produce);

} // namespace lanewise::cli
