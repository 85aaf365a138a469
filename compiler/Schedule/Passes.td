include "mlir/Pass/PassBase.td"

def Schedule : Pass<"lw-schedule", "::mlir::ModuleOp"> {
  let summary = "Chooses an op's variants, and each one's tile sizes and stages";
  let description = [{
    Sets `lw.schedule`, a list with a dictionary for each variant, from rules over the target's
    facts, the head dims and the mods' loads. It runs after the analyses.

        lw.attention bf16 bhsd attributes {lw.schedule = [{name = "prefill", rows = 128, ...}, ...]}
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "The target's name">,
    ListOption<"overrides", "overrides", "std::string", "Values to force, as name=value">
  ];
  let dependentDialects = ["::lanewise::tile::TileDialect"];
}

def ApplyTemplates : Pass<"lw-to-tile", "::mlir::ModuleOp"> {
  let summary = "Replaces a scheduled op by a module of tile kernels for each variant";
  let options = [Option<"target", "target", "std::string", "\"cpu\"", "The target's name">];
  let dependentDialects = ["::lanewise::tile::TileDialect"];
}
