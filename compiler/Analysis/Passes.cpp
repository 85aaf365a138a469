#include "compiler/Analysis/Passes.h"

namespace lanewise {
namespace {
#define GEN_PASS_REGISTRATION
#include "compiler/Analysis/Passes.h.inc"
} // namespace

void registerAnalysisPasses() { registerModPasses(); }

} // namespace lanewise
