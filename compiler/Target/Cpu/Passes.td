include "mlir/Pass/PassBase.td"

class CpuPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
  let options = [Option<"isa", "isa", "std::string", "\"avx2\"", "sse2, avx2 or avx512">];
}

def TileToCpu : CpuPass<"tile-to-cpu"> {
  let summary = "Turns tile kernels into loops over vectors of 16 rows";
  let description = [{
    A kernel takes the entry signature of `CodeFormat::HostObject`. Its tiles and buffers move to
    the block's scratch, whose size becomes `tile.shared_bytes`.

        %y = tile.map %x : (tensor<32x8xf32>) -> tensor<32x8xf32> { ... }

    becomes a loop over 2 panels of 16 rows, round a loop over 8 columns, round the body on
    `vector<16xf32>`.
  }];
}

def CpuExpandMath : CpuPass<"cpu-expand-math"> {
  let summary = "Writes out all that LLVM would leave to a library";
  let description = [{
    `math.exp2 %x` becomes a polynomial and a shift, say. Floats narrower than `f32` become the
    integer of their bits, and arithmetic on them is done in `f32`.
  }];
}
