// What the ops of the dialect share.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Lw_Dialect : Dialect {
  let name = "lw";
  let cppNamespace = "::lanewise::lw";
  let summary = "Whole operations, with users' mods as regions";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Lw_Op<string mnemonic, list<Trait> traits = []> : Op<Lw_Dialect, mnemonic, traits>;

def Lw_Layout : I32EnumAttr<"Layout", "order of the axes of Q, K, V and the output", [
    I32EnumAttrCase<"Bhsd", 0, "bhsd">, I32EnumAttrCase<"Bshd", 1, "bshd">,
    I32EnumAttrCase<"Packed", 2, "packed">]> {
  let cppNamespace = "::lanewise::lw";
}

def Lw_Rotary : I32EnumAttr<"Rotary", "which two columns rotate together", [
    I32EnumAttrCase<"Interleaved", 0, "interleaved">, I32EnumAttrCase<"Halves", 1, "halves">]> {
  let cppNamespace = "::lanewise::lw";
  let genSpecializedAttr = 0;
}

def Lw_RotaryAttr : EnumAttr<Lw_Dialect, Lw_Rotary, "rotary"> {
  let assemblyFormat = "`<` $value `>`";
}

// A number that an op states, or the `lw.scalar` from which it takes one at each launch.
class Lw_Setting<Attr stated> : AnyAttrOf<[stated, FlatSymbolRefAttr]>;

def Lw_Launched : OpInterface<"Launched"> {
  let cppNamespace = "::lanewise::lw";
  let description = [{
    A whole operation, which becomes kernels. A module that is compiled holds exactly one. The passes
    know an op through this interface alone.
  }];
  let methods = [
    StaticInterfaceMethod<"Makes the op that a spec states. The front end fills in its mods.",
      "::mlir::Operation *", "fromSpec",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::Location":$loc, "const ::lanewise::Spec &":$spec)>,
    InterfaceMethod<"The mods in its first regions; null if its spec declares nothing.",
      "const ::lanewise::lw::OpMods *", "getMods", (ins), "", "return nullptr;">,
    InterfaceMethod<"Adds the tensors and scalars of a launch, and all that its kernels assume.",
      "void", "addArguments",
      (ins "::lanewise::Signature &":$signature, "const ::lanewise::Target &":$target)>,
    InterfaceMethod<"Offers its variants' schedules. With none, it has one variant of its own name.",
      "::llvm::LogicalResult", "schedule", (ins "::lanewise::Scheduler &":$scheduler), "",
      "return ::llvm::success();">,
    InterfaceMethod<"Fills a module with the tile kernels of one variant, and sets its guard.",
      "void", "buildVariant",
      (ins "::mlir::ModuleOp":$variant, "::mlir::DictionaryAttr":$schedule,
           "const ::lanewise::Target &":$target)>
  ];
  let verify = "return verifyLaunched($_op);";
}

class Lw_Getter<string type, string name> : InterfaceMethod<"", type, name>;

def Lw_Attends : OpInterface<"Attends"> {
  let cppNamespace = "::lanewise::lw";
  let description = [{
    An op whose queries meet tiles of keys under a mask. `lw.attention` says what each part means.
  }];
  let methods = [
    Lw_Getter<"::mlir::Type", "getDtype">, Lw_Getter<"std::optional<::mlir::Type>", "getKvDtype">,
    Lw_Getter<"std::optional<::mlir::Type>", "getQDtype">,
    Lw_Getter<"uint32_t", "getHeadDim">, Lw_Getter<"uint32_t", "getVHeadDim">,
    Lw_Getter<"::lanewise::lw::Layout", "getLayout">,
    Lw_Getter<"std::optional<uint32_t>", "getPageSize">,
    Lw_Getter<"::mlir::Attribute", "getWindowLeftAttr">, Lw_Getter<"::mlir::Region &", "getMask">,
    Lw_Getter<"::mlir::Region &", "getScore">, Lw_Getter<"::mlir::Region &", "getBounds">
  ];
}

def Lw_Backward : OpInterface<"Backward"> {
  let cppNamespace = "::lanewise::lw";
  let description = [{
    An op that gives gradients. It needs the derivatives of each mod that is no mask: by its floats,
    and by each load of a `learnt` tensor. One that `Attends` walks queries for each tile of keys.
  }];
  let methods = [Lw_Getter<"::mlir::ArrayAttr", "getLearnt">];
}

// Runs after the ops in the regions are verified.
def Lw_HasMods : OpInterface<"HasMods"> {
  let cppNamespace = "::lanewise::lw";
  let verify = "return verifyMods($_op);";
  let verifyWithRegions = 1;
}

// `optional` names those of `getMods` and `schedule` that the op defines.
class Lw_LaunchedOp<string mnemonic, list<string> optional = [], list<Trait> traits = []>
    : Lw_Op<mnemonic, traits # [DeclareOpInterfaceMethods<Lw_Launched, optional>, Lw_HasMods]> {
  let hasVerifier = 1;
  // What the op's line in templates/Ops.def calls.
  let extraClassDefinition = "void add_" # mnemonic # [{(::mlir::Dialect &dialect) {
    if (!::mlir::RegisteredOperationName::lookup($cppClass::getOperationName(), dialect.getContext()))
      ::mlir::RegisteredOperationName::insert<$cppClass>(dialect);
  }
  }];
}
