include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Amd_Dialect : Dialect {
  let name = "amd";
  let cppNamespace = "::lanewise::amd";
  let summary = "AMD CDNA3 machine instructions, as one thread sees them";
  let description = [{
    A wave has 64 lanes. Addresses in the LDS, a block's shared memory, are `i32` and global ones
    `i64`. Two 16-bit numbers travel in one `i32`, the first in the low half. These ops become
    LLVM's loads, stores and intrinsics in the last pass, and LLVM places the waits between them.
  }];
}

class Amd_Op<string mnemonic, list<Trait> traits = []> : Op<Amd_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// Threads and waves.

def Amd_ThreadIdOp : Amd_Op<"thread_id", [Pure]> {
  let summary = "The work-item's number in its block. Its lane is that modulo 64";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Amd_ShuffleOp : Amd_Op<"shuffle", [AllTypesMatch<["value", "result"]>]> {
  let summary = "`ds_bpermute_b32`: the `value` of the wave's lane `lane` modulo 64";
  let description = [{ A lane that does not run the op gives 0. It uses no shared memory. }];
  let arguments = (ins AnyTypeOf<[I32, F32]>:$value, I32:$lane);
  let results = (outs AnyTypeOf<[I32, F32]>:$result);
  let assemblyFormat = "$value `,` $lane attr-dict `:` type($value)";
}

def Amd_BallotOp : Amd_Op<"ballot"> {
  let summary = "Bit i is the flag of the wave's lane i, or 0 if that lane does not run the op";
  let arguments = (ins I1:$flag);
  let results = (outs I64:$result);
}

def Amd_BarrierOp : Amd_Op<"barrier"> {
  let summary = "`s_barrier`, between fences: waits for every wave of the block that has not ended";
  let description = [{
    What the block's threads wrote before it, to shared or global memory, they all see after it.
    It counts waves, so a wave's lanes must reach it together.
  }];
  let assemblyFormat = "attr-dict";
}

// Arithmetic.

def Amd_Function : I32EnumAttr<"Function", "a function of the transcendental unit", [
    I32EnumAttrCase<"Exp2", 0, "exp2">, I32EnumAttrCase<"Log2", 1, "log2">,
    I32EnumAttrCase<"Sin", 2, "sin">, I32EnumAttrCase<"Cos", 3, "cos">,
    I32EnumAttrCase<"Rsqrt", 4, "rsqrt">, I32EnumAttrCase<"Sqrt", 5, "sqrt">,
    I32EnumAttrCase<"Rcp", 6, "rcp">]> {
  let cppNamespace = "::lanewise::amd";
}

def Amd_ApproxOp : Amd_Op<"approx", [Pure]> {
  let summary = "`v_exp_f32`, `v_log_f32`, `v_sin_f32`, `v_cos_f32`, `v_rsq_f32` and their kin";
  let description = [{
    `sin` and `cos` take turns: they give the function of 2π times the input. The others are good
    to one unit in the last place, and take subnormal inputs and results for zeros of their sign.
  }];
  let arguments = (ins Amd_Function:$function, F32:$input);
  let results = (outs F32:$result);
  let assemblyFormat = "$function $input attr-dict";
}

def Amd_PackOp : Amd_Op<"pack", [Pure]> {
  let summary = "Two numbers as f16 or bf16, each rounded to nearest even";
  let description = [{
    Subnormals are kept, overflow gives infinity, and NaN stays some NaN. The machine has no such
    instruction for bf16, which LLVM rounds with integers.
  }];
  let arguments = (ins TypeAttr:$element, F32:$low, F32:$high);
  let results = (outs I32:$result);
  let assemblyFormat = "$element $low `,` $high attr-dict";
}

// Memory. An access is aligned to its whole size.

def Amd_SharedBaseOp : Amd_Op<"shared_base", [Pure]> {
  let summary = "The block's shared memory, aligned to 1,024 bytes";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Amd_Word : AnyTypeOf<[I8, I16, I32, I64, F32]>;

def Amd_LoadOp : Amd_Op<"load"> {
  let summary = "`ds_read` or `global_load`, by the address's type, of 1, 2 or 4 adjacent values";
  let arguments = (ins AnyTypeOf<[I32, I64]>:$address);
  let results = (outs Variadic<Amd_Word>:$values);
}

def Amd_ReadIfOp : Amd_Op<"read_if"> {
  let summary = "`global_load` of 1, 2 or 4 adjacent values that the kernel does not write";
  let description = [{ Where `valid` is false it touches no memory and gives zeros. }];
  let arguments = (ins I64:$address, I1:$valid);
  let results = (outs Variadic<Amd_Word>:$words);
}

def Amd_AtomicAddOp : Amd_Op<"atomic_add", [AllTypesMatch<["value", "result"]>]> {
  let summary = "`global_atomic_add`, relaxed, among all of the card's blocks: gives the old value";
  let arguments = (ins I64:$address, AnyTypeOf<[I32, I64, F32]>:$value);
  let results = (outs AnyTypeOf<[I32, I64, F32]>:$result);
}

def Amd_AwaitValueOp : Amd_Op<"await_value"> {
  let summary = "Repeats a load that acquires, among all of the card's blocks, until it gives `value`";
  let arguments = (ins I64:$address, I32:$value);
}

def Amd_StoreReleaseOp : Amd_Op<"store_release"> {
  let summary = "A store that releases, among all of the card's blocks";
  let arguments = (ins I64:$address, I32:$value);
}

def Amd_StoreOp : Amd_Op<"store"> {
  let summary = "`ds_write` or `global_store`, by the address's type, of 1, 2 or 4 adjacent values";
  let arguments = (ins AnyTypeOf<[I32, I64]>:$address, Variadic<Amd_Word>:$values);
}

// Matrix instructions.

def Amd_MfmaOp : Amd_Op<"mfma", [AttrSizedOperandSegments]> {
  let summary = "`v_mfma_f32_16x16x16_f16` or `_bf16` over the whole wave: `A · B + C`, in f32";
  let description = [{
    `lhs` and `rhs` are two words each, and `acc` and the results four numbers. With n = lane % 16
    and g = lane / 16 * 4, and h = 0 or 1 for a word's low or high half:

        lhs[i] holds A[n][g + 2 * i + h]
        rhs[i] holds B[g + 2 * i + h][n]
        acc[i] holds C[g + i][n], and so does result i

    It ignores which lanes are active, so all 64 must run it.
  }];
  let arguments = (ins TypeAttr:$element, Variadic<I32>:$lhs, Variadic<I32>:$rhs,
                       Variadic<F32>:$acc);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = [{
    $element `[` $lhs `]` `,` `[` $rhs `]` `,` `[` $acc `]` attr-dict `:` type($results)
  }];
}
