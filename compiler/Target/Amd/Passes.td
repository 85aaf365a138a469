include "mlir/Pass/PassBase.td"

def TileToAmd : Pass<"tile-to-amd", "::mlir::ModuleOp"> {
  let summary = "Rewrites tile kernels as one thread's code, with `amd` ops for the machine";
  let description = [{
    A tile becomes the scalars that its layout gives a thread, and a buffer becomes its address in
    the LDS. Roles, pipelines and box copies have no lowering.
  }];
  let dependentDialects = ["::lanewise::amd::AmdDialect"];
}
