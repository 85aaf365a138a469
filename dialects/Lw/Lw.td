// What mods are made of. Each whole operation is defined in its folder in templates/.
include "dialects/Lw/Base.td"

defvar Lw_SymbolUser = DeclareOpInterfaceMethods<SymbolUserOpInterface>;

def Lw_LoadKind : I32EnumAttr<"LoadKind", "how an aux load varies along a run of lanes", [
    I32EnumAttrCase<"Gather", 0, "gather">, I32EnumAttrCase<"LaneUniform", 1, "lane_uniform">,
    I32EnumAttrCase<"Contiguous", 2, "contiguous">]> {
  let cppNamespace = "::lanewise::lw";
}

def Lw_ExtentAttr : AttrDef<Lw_Dialect, "Extent"> {
  let mnemonic = "extent";
  let summary = "A size, stride or offset: `4096`, `?`, or `?*8` for an unknown multiple of 8";
  let parameters = (ins "int64_t":$value, "bool":$exact);
  let hasCustomAssemblyFormat = 1;
}

def Lw_Extents : TypedArrayAttrBase<Lw_ExtentAttr, "a list of extents">;

def Lw_AuxOp : Lw_Op<"aux", [Symbol]> {
  let summary = "Declares a tensor that mods may read";
  let description = [{
    Without `strides` the tensor is row-major and dense. `offset` counts the elements by which it
    starts past an aligned address. An `i1` element takes a byte; `ui8` is unsigned. A launch
    lets an axis of size 1 serve every index unless the tensor is `strict`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttr:$element, Lw_Extents:$shape,
                       OptionalAttr<Lw_Extents>:$strides, Lw_ExtentAttr:$offset,
                       UnitAttr:$strict);
  let assemblyFormat = "$sym_name `:` $element attr-dict";
  let hasVerifier = 1;
}

def Lw_ScalarOp : Lw_Op<"scalar", [Symbol]> {
  let summary = "Declares an integer or a float that each launch may set";
  let description = [{ A float may be read as an `f32` or, with all its digits, as an `f64`. }];
  let arguments = (ins SymbolNameAttr:$sym_name, AnyAttrOf<[I64Attr, F32Attr, F64Attr]>:$fallback);
  let assemblyFormat = "$sym_name `=` $fallback attr-dict";
  let hasVerifier = 1;
}

def Lw_AuxLoadOp : Lw_Op<"aux_load", [Pure, Lw_SymbolUser]> {
  let summary = "Reads one element of an aux tensor";
  let description = [{
    A negative index counts from the end; beyond that an index is clamped. The element is widened
    to `i1`, `i64`, `f32` or `f64`; `-lw-narrow-mods` makes integers `i32` where they fit.

    `-lw-lane-analysis` sets `kind`, `width` (of a contiguous load), `varies` and `reason`.
    `-lw-narrow-mods` sets `non_negative`, one flag an index.
  }];
  let arguments = (ins FlatSymbolRefAttr:$tensor, Variadic<AnyTypeOf<[I32, I64]>>:$indices,
                       OptionalAttr<Lw_LoadKind>:$kind, OptionalAttr<I32Attr>:$width,
                       OptionalAttr<StrArrayAttr>:$varies, OptionalAttr<StrAttr>:$reason,
                       OptionalAttr<DenseBoolArrayAttr>:$non_negative);
  let results = (outs AnyTypeOf<[I1, I32, I64, F32, F64]>:$result);
  let assemblyFormat = "$tensor `[` $indices `]` attr-dict `:` functional-type($indices, $result)";
  let hasVerifier = 1;
}

def Lw_ScalarLoadOp : Lw_Op<"scalar_load", [Pure, Lw_SymbolUser]> {
  let summary = "The value of a declared scalar in this launch";
  let arguments = (ins FlatSymbolRefAttr:$scalar);
  let results = (outs AnyTypeOf<[I64, F32, F64]>:$result);
  let assemblyFormat = "$scalar attr-dict `:` type($result)";
}

def Lw_LaunchValueOp : Lw_Op<"launch_value", [Pure]> {
  let summary = "An integer that the host works out for each launch";
  let description = [{
    Only passes write it. The variant's guard keeps it within `narrowLimit` of 0, and a `positive`
    one above 0.
  }];
  let arguments = (ins StrAttr:$formula, UnitAttr:$positive);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = "$formula attr-dict `:` type($result)";
}

def Lw_AssumeNarrowOp : Lw_Op<"assume_narrow", [Pure]> {
  let summary = "Its operand, which the variant's guard keeps within `narrowLimit` of 0";
  let arguments = (ins I64:$input);
  let results = (outs I64:$result);
  let assemblyFormat = "$input attr-dict";
}

class Lw_IntegerOp<string mnemonic> : Lw_Op<mnemonic, [Pure]> {
  let arguments = (ins I64:$lhs, I64:$rhs);
  let results = (outs I64:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict";
}

def Lw_FloorDivOp : Lw_IntegerOp<"floor_div"> {
  let summary = "Python's `//`, with 0 for a divisor of 0";
}
def Lw_ModOp : Lw_IntegerOp<"mod"> { let summary = "Python's `%`, with 0 for a divisor of 0"; }

def Lw_YieldOp : Lw_Op<"yield", [Pure, Terminator]> {
  let summary = "Gives a mod's value";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
  let hasVerifier = 1;
}
