#include "compiler/Target/Cpu/Isa.h"

#include "runtime/Bundle/BundleTarget.h"

#include "mlir/IR/Operation.h"

#include <algorithm>
#include <array>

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

const Isa &hostIsa() { return levels.at(hostLevel()); }

} // namespace lanewise::cpu
