#include "compiler/Target/Nvidia/Ptxas.h"

#include "runtime/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <cstdlib>
#include <fstream>
#include <unistd.h>

using llvm::StringRef;
namespace fs = llvm::sys::fs;

namespace lanewise {
namespace {

Error failure(const std::string &message) { return {Error::Kind::Internal, message}; }

std::string contentsOf(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

/// The number that stands before `unit` in ptxas's report, or 0.
int figureBefore(StringRef report, StringRef unit) {
  int figure = 0;
  if (const size_t end = report.find(unit); end != StringRef::npos)
    (void)report.take_front(end).rsplit(' ').second.getAsInteger(10, figure);
  return figure;
}

/// This process's, with glibc asked to give ptxas its heap in huge pages unless the user has other
/// plans. That spares it nine page faults in ten.
std::vector<std::string> environmentForPtxas() {
  std::vector<std::string> variables;
  for (char **each = environ; each && *each; ++each)
    variables.emplace_back(*each);
  if (!std::getenv("GLIBC_TUNABLES"))
    variables.emplace_back("GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864");
  return variables;
}

} // namespace

std::string findPtxas() {
  if (const char *chosen = std::getenv("LANEWISE_PTXAS"))
    return chosen;
  if (const char *home = std::getenv("CUDA_HOME"))
    if (std::string path = std::string(home) + "/bin/ptxas"; fs::can_execute(path))
      return path;
  if (auto found = llvm::sys::findProgramByName("ptxas"))
    return *found;
  const std::string usual = "/usr/local/cuda/bin/ptxas";
  return fs::can_execute(usual) ? usual : "";
}

std::string identifyPtxas(const std::string &program) {
  fs::file_status status;
  if (program.empty() || fs::status(program, status))
    return program;
  return "ptxas-" + std::to_string(status.getSize()) + "-" +
         std::to_string(llvm::sys::toTimeT(status.getLastModificationTime()));
}

void runPtxas(const std::string &program, const std::string &ptx, std::string_view architecture,
              Kernel &kernel) {
  llvm::SmallString<128> folder;
  if (const std::error_code error = fs::createUniqueDirectory("lanewise-ptxas", folder))
    throw failure("cannot make a temporary directory for ptxas: " + error.message());
  const llvm::scope_exit cleanUp([&] { (void)fs::remove_directories(folder); });
  const std::string source = (folder + "/kernel.ptx").str();
  const std::string binary = (folder + "/kernel.cubin").str();
  const std::string log = (folder + "/log").str();
  if (!(std::ofstream(source) << ptx << std::flush))
    throw failure("cannot write " + source);

  std::string cause;
  const std::vector<std::string> variables = environmentForPtxas();
  const int status = llvm::sys::ExecuteAndWait(
      program, {program, "-v", "--gpu-name", architecture, source, "-o", binary},
      llvm::SmallVector<StringRef>(variables.begin(), variables.end()),
      {StringRef(), StringRef(log), StringRef(log)}, 0, 0, &cause);
  const std::string report = contentsOf(log);
  if (status != 0)
    throw failure(program + " failed with status " + std::to_string(status) + ": " + cause +
                  report);
  kernel.code = contentsOf(binary);
  if (!StringRef(kernel.code).starts_with("\177ELF"))
    throw failure(program + " wrote no cubin");
  kernel.format = CodeFormat::Cubin;
  kernel.registers = figureBefore(report, " registers,");
  kernel.spillBytes = figureBefore(report, " bytes spill stores");
  kernel.serialised = StringRef(report).contains("Potential Performance Loss");
}

} // namespace lanewise
