#include "api/Jit.h"
#include "runtime/Artifact/Serialise.h"
#include "runtime/Error.h"
#include "tools/lanewise/Flags.h"

#include <unistd.h>

namespace lanewise::cli {
namespace {

std::string produce(const Source &source, const CompileOptions &options, const std::string &form) {
  const std::map<std::string, Stage> stages = {
      {"mlir", Stage::Mlir}, {"tile", Stage::Tile}, {"llvm", Stage::Llvm}, {"asm", Stage::Asm}};
  if (stages.contains(form))
    return emit(source, options, stages.at(form));
  Artifact artifact = compile(source, options);
  notePtx(artifact, "binary");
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
