include "mlir/Pass/PassBase.td"

def ExpandNvidiaMath : Pass<"nvidia-expand-math", "::mlir::ModuleOp"> {
  let summary = "Rewrites functions and divisions as straight-line code over `ptx.approx`";
  let description = [{
    ptxas would call subroutines for exact division and square root, and a call stops wgmma from
    running asynchronously. Conversions of e4m3, which LLVM lacks, are rewritten too.

        math.exp %x   becomes   ptx.approx ex2 (%x * log2(e))
  }];
  let dependentDialects = ["::lanewise::ptx::PtxDialect"];
  let options = [Option<"target", "target", "std::string", "\"sm_90a\"", "one of NVIDIA's">];
}

def TileToPtx : Pass<"tile-to-ptx", "::mlir::ModuleOp"> {
  let summary = "Rewrites tile kernels as one thread's code, with `ptx` ops for the machine";
  let description = [{
    A tile becomes the scalars that its layout gives a thread, a buffer becomes its shared address,
    and a pipeline becomes a pair of mbarriers for each stage.
  }];
  let dependentDialects = ["::lanewise::ptx::PtxDialect"];
  let options = [Option<"target", "target", "std::string", "\"sm_90a\"", "one of NVIDIA's">];
}

def PtxToLlvm : Pass<"ptx-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Turns `ptx` ops into inline assembly";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect"];
}
