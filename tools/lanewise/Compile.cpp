#include "api/Jit.h"
#include "runtime/Artifact/Serialise.h"
#include "runtime/Error.h"
#include "tools/lanewise/Flags.h"

#include <unistd.h>

#include <iostream>

namespace lanewise::cli {
namespace {

bool holdsPtx(const Artifact &artifact) {
  for (const Variant &variant : artifact.variants)
    for (const Kernel &kernel : variant.kernels)
      if (kernel.format == CodeFormat::Ptx)
        return true;
  return false;
}

std::string produce(const Source &source, const CompileOptions &options, const std::string &form) {
  const std::map<std::string, Stage> stages = {
      {"mlir", Stage::Mlir}, {"tile", Stage::Tile}, {"llvm", Stage::Llvm}, {"asm", Stage::Asm}};
  if (stages.contains(form))
    return emit(source, options, stages.at(form));
  Artifact artifact = compile(source, options);
  if (holdsPtx(artifact))
    std::cerr << "note: ptxas 12 or later was not found, so the binary holds PTX, which the driver "
                 "assembles when it is loaded\n";
  return serialise(artifact, kernelKey(source, options));
}

} // namespace

int compileCommand(const CompileFlags &flags) {
  Source source = readSource(flags.spec);
  CompileOptions options = compileOptionsOf(flags);
  if (flags.output == "-" && flags.emit == "binary" && isatty(STDOUT_FILENO) != 0)
    throw badInput("will not write a binary to a terminal; name a file with -o");
  writeOutput(flags.output, {flags.spec}, [&] { return produce(source, options, flags.emit); });
  return exitDone;
}

} // namespace lanewise::cli
