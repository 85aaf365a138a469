#include "compiler/Target/Cpu/Isa.h"

#include "runtime/Error.h"

#include "mlir/IR/Operation.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace lanewise::cpu {
namespace {

constexpr std::array<Isa, 3> levels = {{
    {.name = "sse2", .llvmCpu = "x86-64", .matmulCols = 2},
    {.name = "avx2", .llvmCpu = "x86-64-v3", .extended = true, .matmulCols = 6},
    {.name = "avx512",
     .llvmCpu = "x86-64-v4",
     .extended = true,
     .matmulPanels = 4,
     .matmulCols = 6},
}};

const Isa &bestIsa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4"))
    return levels[2];
  return __builtin_cpu_supports("x86-64-v3") ? levels[1] : levels[0];
#else
  throw badInput("the cpu target needs an x86-64 machine");
#endif
}

} // namespace

const Isa *findIsa(std::string_view name) {
  const auto *found = std::ranges::find(levels, name, &Isa::name);
  return found == levels.end() ? nullptr : found;
}

const Isa *findIsa(std::string_view name, mlir::Operation *op) {
  const Isa *level = findIsa(name);
  if (level == nullptr)
    op->emitError("unknown instruction set '") << llvm::StringRef(name) << "'";
  return level;
}

const Isa &hostIsa() {
  const char *name = std::getenv("LANEWISE_CPU_ISA");
  if (name == nullptr || *name == '\0')
    return bestIsa();
  const Isa *limit = findIsa(name);
  if (limit == nullptr)
    throw badInput("LANEWISE_CPU_ISA is '" + std::string(name) +
                   "', but must be sse2, avx2 or avx512");
  return *std::min(limit, &bestIsa());
}

} // namespace lanewise::cpu
