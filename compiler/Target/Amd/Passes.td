include "mlir/Pass/PassBase.td"

def TileToAmd : Pass<"tile-to-amd", "::mlir::ModuleOp"> {
  let summary = "Rewrites tile kernels as one thread's code, with `amd` ops for the machine";
  let description = [{
    A tile becomes the scalars that its layout gives a thread, and a buffer becomes its address in
    the LDS. Roles, pipelines and TMA have no lowering.
  }];
  let dependentDialects = ["::lanewise::amd::AmdDialect"];
}

def ExpandAmdMath : Pass<"amd-expand-math", "::mlir::ModuleOp"> {
  let summary = "Rewrites functions and divisions as straight-line code over `amd.approx`";
  let description = [{
    A kernel links no library of functions. Conversions of e4m3 are rewritten too, since gfx942's own
    8-bit floats have another bias and another NaN.

        math.exp %x   becomes   amd.approx exp2 (%x * log2(e))
  }];
  let dependentDialects = ["::lanewise::amd::AmdDialect"];
}

def AmdToLlvm : Pass<"amd-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Turns `amd` ops into LLVM's loads, stores and AMDGPU intrinsics";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}
