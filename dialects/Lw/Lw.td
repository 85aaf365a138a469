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

def Lw_Launched : NativeOpTrait<"Launched"> { let cppNamespace = "::lanewise::lw"; }

defvar Lw_SymbolUser = DeclareOpInterfaceMethods<SymbolUserOpInterface>;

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

def Lw_Algorithm : I32EnumAttr<"Algorithm", "the schedule of a state update", [
    I32EnumAttrCase<"Auto", 0, "auto">, I32EnumAttrCase<"Simple", 1, "simple">,
    I32EnumAttrCase<"Vertical", 2, "vertical">, I32EnumAttrCase<"Horizontal", 3, "horizontal">]> {
  let cppNamespace = "::lanewise::lw";
}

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

// A number that an op states, or the `lw.scalar` from which it takes one at each launch.
class Lw_Setting<Attr stated> : AnyAttrOf<[stated, FlatSymbolRefAttr]>;

def Lw_AttentionOp : Lw_Op<"attention", [IsolatedFromAbove, Lw_Launched]> {
  let summary = "Softmax attention with a mask mod and a score mod";
  let description = [{
    Each region may be empty. `mask` takes the `i64` names of `ModArg` and yields an `i1`; built-in
    masks are written into it. `score` takes those names and then the `f32` score, and yields an
    `f32`. `window_left` repeats the built-in window's left side: keys behind it may hold anything.
    `window_right` repeats its right side where that is a scalar, which a launch then checks.
    `page_size` makes K and V paged. `kv_dtype` is `f8E4M3FN`, or absent where they are of `dtype`.

    `-lw-mask-bounds` fills `bounds`, the mask over intervals. It takes the least and the greatest
    value of each name (`b_min, b_max, h_min, ...`), and yields whether the mask may hold somewhere
    in that box, and whether it surely holds everywhere.
  }];
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim,
                       Lw_Setting<F64Attr>:$scale, Lw_Layout:$layout,
                       OptionalAttr<Lw_Setting<I64Attr>>:$window_left,
                       OptionalAttr<FlatSymbolRefAttr>:$window_right,
                       OptionalAttr<I32Attr>:$page_size, OptionalAttr<TypeAttr>:$kv_dtype);
  let regions = (region MaxSizedRegion<1>:$mask, MaxSizedRegion<1>:$score,
                        MaxSizedRegion<1>:$bounds);
  let assemblyFormat = [{
    $dtype $layout attr-dict-with-keyword (`mask` $mask^)? (`score` $score^)? (`bounds` $bounds^)?
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Lw_AppendOp : Lw_Op<"append", [Lw_Launched]> {
  let summary = "Writes new tokens' keys and values into a cache";
  let description = [{
    `layout`, `page_size` and `kv_dtype` are those of the `lw.attention` that reads the cache. A
    packed append needs `page_size`. With `rotary = #lw.rotary<halves>` or `<interleaved>`, the keys
    and optionally the queries are rotated at their positions.
  }];
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim, Lw_Layout:$layout,
                       OptionalAttr<I32Attr>:$page_size, OptionalAttr<TypeAttr>:$kv_dtype,
                       OptionalAttr<Lw_RotaryAttr>:$rotary);
  let assemblyFormat = "$dtype $layout attr-dict";
  let hasVerifier = 1;
}

def Lw_MergeOp : Lw_Op<"merge", [Lw_Launched]> {
  let summary = "Joins two attention results over disjoint keys by their log-sum-exps";
  let arguments = (ins TypeAttr:$dtype, I32Attr:$head_dim);
  let assemblyFormat = "$dtype attr-dict";
  let hasVerifier = 1;
}

def Lw_StateUpdateOp : Lw_Op<"state_update", [IsolatedFromAbove, Lw_Launched]> {
  let summary = "The selective state update of a Mamba layer, with a step mod and a gate mod";
  let description = [{
    Both regions are filled. They take the `i64` names `b`, `t`, `h` and `d` of `StateArg`, and
    yield an `f32`. `step` also takes the `f32` sum of `dt` and `dt_bias`, and gives the step size.
    `gate` also takes the `f32` values `y` and `z`, and gives the output. In a launch without the
    tensor `z`, that value is 0; but with `gate_needs_z` the gate is skipped, and the output is `y`.

    `B`, `C` and `z` have `dtype`, and `D` and `dt_bias` have `weight_dtype`, unless they have an
    attribute of their own.
  }];
  let arguments = (ins TypeAttr:$dtype, TypeAttr:$state_dtype, TypeAttr:$weight_dtype,
                       TypeAttr:$a_dtype, I32Attr:$dim, I32Attr:$dstate, I32Attr:$tokens,
                       I32Attr:$philox_rounds, Lw_Algorithm:$algorithm, UnitAttr:$gate_needs_z,
                       OptionalAttr<TypeAttr>:$b_dtype, OptionalAttr<TypeAttr>:$c_dtype,
                       OptionalAttr<TypeAttr>:$z_dtype, OptionalAttr<TypeAttr>:$d_dtype,
                       OptionalAttr<TypeAttr>:$dt_bias_dtype);
  let extraClassDeclaration = [{
    mlir::Type typeOfB() { return getBDtype().value_or(getDtype()); }
    mlir::Type typeOfC() { return getCDtype().value_or(getDtype()); }
    mlir::Type typeOfZ() { return getZDtype().value_or(getDtype()); }
    mlir::Type typeOfD() { return getDDtype().value_or(getWeightDtype()); }
    mlir::Type typeOfDtBias() { return getDtBiasDtype().value_or(getWeightDtype()); }
  }];
  let regions = (region SizedRegion<1>:$step, SizedRegion<1>:$gate);
  let assemblyFormat = "$dtype $algorithm attr-dict-with-keyword `step` $step `gate` $gate";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Lw_CacheLayout : I32EnumAttr<"CacheLayout", "how the caches of a sparse MLA are laid out", [
    I32EnumAttrCase<"Dense", 0, "dense">, I32EnumAttrCase<"Packed", 1, "packed">,
    I32EnumAttrCase<"Paged", 2, "paged">]> {
  let cppNamespace = "::lanewise::lw";
}

// What decides which keys a query of a sparse MLA sees.
defvar Lw_MlaReach = (ins Lw_CacheLayout:$layout_kv, UnitAttr:$packed_q, I32Attr:$cmp_ratio,
                          OptionalAttr<Lw_Setting<I32Attr>>:$ori_left,
                          OptionalAttr<Lw_Setting<I32Attr>>:$ori_right, UnitAttr:$cmp_causal);

def Lw_SparseMlaOp : Lw_Op<"sparse_mla", [IsolatedFromAbove, Lw_Launched]> {
  let summary = "Attention over original and compressed latents, each both a key and a value";
  let description = [{
    A latent has `head_dim` columns, and the first `v_head_dim` are the value. A query sees the
    original latents from `ori_left` before its position to `ori_right` after it; an absent side is
    open. With `cmp_causal` it sees only the compressed entries that are complete at its position.

    `score` may be empty, and is as in `lw.attention`. There `kv_len` and `kv_start` are those of
    the original latents, and compressed entry j has `kv = kv_len + j`.
  }];
  let arguments = !con((ins TypeAttr:$dtype, I32Attr:$head_dim, I32Attr:$v_head_dim,
                            Lw_Setting<F64Attr>:$scale), Lw_MlaReach);
  let regions = (region MaxSizedRegion<1>:$score);
  let assemblyFormat = "$dtype $layout_kv attr-dict-with-keyword (`score` $score^)?";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Lw_SparseMlaPlanOp : Lw_Op<"sparse_mla_plan", [Lw_Launched]> {
  let summary = "Deals the work of a `lw.sparse_mla` with the same attributes among cores";
  let arguments = Lw_MlaReach;
  let assemblyFormat = "$layout_kv attr-dict";
  let hasVerifier = 1;
}
