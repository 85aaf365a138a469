#include "compiler/Target/Nvidia/Ptxas.h"

#include "runtime/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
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

bool isOfAnotherRelease(StringRef report) {
  return report.contains("Unsupported .version") ||
         report.contains("is not defined for option 'gpu-name'");
}

} // namespace

std::vector<std::string> findAllPtxas() {
  if (const char *chosen = std::getenv("LANEWISE_PTXAS"))
    return std::vector<std::string>(*chosen ? 1 : 0, chosen);
  std::vector<std::string> programs;
  const auto add = [&](const std::string &path) {
    const auto isSame = [&](const std::string &known) { return fs::equivalent(known, path); };
    if (fs::can_execute(path) && llvm::none_of(programs, isSame))
      programs.push_back(path);
  };
  if (const char *home = std::getenv("CUDA_HOME"))
    add(std::string(home) + "/bin/ptxas");
  if (auto found = llvm::sys::findProgramByName("ptxas"))
    add(*found);
  add("/usr/local/cuda/bin/ptxas");
  // python/_lanewise/ptxas.py sets this.
  for (const StringRef path : llvm::split(std::getenv("_LANEWISE_PYTHON_PTXAS"), ':'))
    add(path.str());
  return programs;
}

std::string identifyPtxas(const std::vector<std::string> &programs) {
  std::vector<std::string> names;
  for (const std::string &program : programs) {
    fs::file_status status;
    names.push_back(fs::status(program, status)
                        ? program
                        : "ptxas-" + std::to_string(status.getSize()) + "-" +
                              std::to_string(llvm::sys::toTimeT(status.getLastModificationTime())));
  }
  return llvm::join(names, " ");
}

std::string releaseOf(const std::string &program) {
  llvm::SmallString<128> log;
  if (const std::error_code error = fs::createTemporaryFile("lanewise-ptxas", "log", log))
    throw failure("cannot make a temporary file for ptxas: " + error.message());
  const llvm::FileRemover cleanUp(log);
  llvm::sys::ExecuteAndWait(program, {program, "--version"}, std::nullopt,
                            {StringRef(), log.str(), log.str()});
  const std::string report = contentsOf(log.str().str());
  const StringRef number = StringRef(report).split("release ").second.split(',').first;
  return number.empty() ? "gives no version" : "release " + number.str();
}

bool runPtxas(const std::string &program, const std::string &ptx, std::string_view architecture,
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
  if (status != 0 && isOfAnotherRelease(report))
    return false;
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
  return true;
}

} // namespace lanewise
