#include "compiler/Registration.h"

#include "compiler/Analysis/Passes.h"
#include "compiler/Schedule/Passes.h"
#include "compiler/Target/Amd/Passes.h"
#include "compiler/Target/Cpu/Cpu.h"
#include "compiler/Target/Nvidia/Passes.h"
#include "dialects/Amd/Amd.h"
#include "dialects/Ptx/Ptx.h"
#include "dialects/Tile/Tile.h"
#include "templates/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace lanewise {

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect, math::MathDialect,
                  scf::SCFDialect, vector::VectorDialect, ptx::PtxDialect, amd::AmdDialect,
                  tile::TileDialect>();
  registerOps(registry);
}

void registerPasses() {
  registerAnalysisPasses();
  registerSchedulePasses();
  registerAmdPasses();
  registerCpuPasses();
  registerNvidiaPasses();
  registerCanonicalizer();
  registerCSE();
  registerLoopInvariantCodeMotion();
}

} // namespace lanewise
