include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Ptx_Dialect : Dialect {
  let name = "ptx";
  let cppNamespace = "::lanewise::ptx";
  let summary = "NVIDIA machine instructions, as one thread sees them";
  let description = [{
    Shared addresses are `i32` and global ones `i64`. Two 16-bit numbers travel in one `i32`, the
    first in the low half. These ops become inline assembly in the last pass.
  }];
}

class Ptx_Op<string mnemonic, list<Trait> traits = []> : Op<Ptx_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

class Ptx_BareOp<string mnemonic> : Ptx_Op<mnemonic> { let assemblyFormat = "attr-dict"; }

class Ptx_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::lanewise::ptx";
}

// Threads and warps.

def Ptx_ThreadIdOp : Ptx_Op<"thread_id", [Pure]> {
  let summary = "`%tid.x`";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Ptx_ElectOp : Ptx_Op<"elect"> {
  let summary = "`elect.sync`: true in one thread of the warp";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Ptx_ShuffleKind : Ptx_Enum<"ShuffleKind", "how a shuffle names its source lane", [
    I32EnumAttrCase<"Butterfly", 0, "bfly">, I32EnumAttrCase<"Index", 1, "idx">]>;

def Ptx_ShuffleOp : Ptx_Op<"shuffle", [AllTypesMatch<["value", "result"]>]> {
  let summary = "`shfl.sync` over the whole warp";
  let arguments = (ins Ptx_ShuffleKind:$kind, AnyTypeOf<[I32, F32]>:$value, I32:$lane);
  let results = (outs AnyTypeOf<[I32, F32]>:$result);
  let assemblyFormat = "$kind $value `,` $lane attr-dict `:` type($value)";
}

def Ptx_VoteAnyOp : Ptx_Op<"vote_any"> {
  let summary = "`vote.sync.any` over the whole warp";
  let arguments = (ins I1:$flag);
  let results = (outs I1:$result);
}

def Ptx_BarrierOp : Ptx_Op<"barrier"> {
  let summary = "`bar.sync` or `bar.arrive` on a named barrier of `threads` threads";
  let arguments = (ins I32:$id, I32Attr:$threads, BoolAttr:$wait);
}

def Ptx_SetMaxNRegOp : Ptx_BareOp<"setmaxnreg"> {
  let summary = "Raises or lowers the warpgroup's registers a thread to `count`";
  let arguments = (ins I32Attr:$count, BoolAttr:$raise);
}

def Ptx_LaunchDependentsOp : Ptx_BareOp<"launch_dependents"> {
  let summary = "`griddepcontrol.launch_dependents`: this block lets the next kernel start";
}

def Ptx_GridWaitOp : Ptx_BareOp<"grid_wait"> {
  let summary = "`griddepcontrol.wait`: waits until earlier kernels are done and their writes seen";
}

// Arithmetic.

def Ptx_Function : Ptx_Enum<"Function", "a function of the special function unit", [
    I32EnumAttrCase<"Ex2", 0, "ex2">, I32EnumAttrCase<"Lg2", 1, "lg2">,
    I32EnumAttrCase<"Sin", 2, "sin">, I32EnumAttrCase<"Cos", 3, "cos">,
    I32EnumAttrCase<"Rsqrt", 4, "rsqrt">, I32EnumAttrCase<"Sqrt", 5, "sqrt">,
    I32EnumAttrCase<"Rcp", 6, "rcp">, I32EnumAttrCase<"Tanh", 7, "tanh">]>;

def Ptx_ApproxOp : Ptx_Op<"approx", [Pure]> {
  let summary = "`ex2.approx.ftz.f32`, `lg2.approx.f32` and their kin";
  let arguments = (ins Ptx_Function:$function, F32:$input);
  let results = (outs F32:$result);
  let assemblyFormat = "$function $input attr-dict";
}

def Ptx_PackOp : Ptx_Op<"pack"> {
  let summary = "`cvt.rn.f16x2.f32` or `cvt.rn.bf16x2.f32`";
  let description = [{ It is not pure, or LLVM would delay it and keep twice the registers alive. }];
  let arguments = (ins TypeAttr:$element, F32:$low, F32:$high);
  let results = (outs I32:$result);
  let assemblyFormat = "$element $low `,` $high attr-dict";
}

def Ptx_PackE4m3Op : Ptx_Op<"pack_e4m3", [Pure]> {
  let summary = "`cvt.rn.satfinite.e4m3x2.f32`, with `low` in the low byte";
  let description = [{
    Rounds to nearest even. Anything past 448 in size, infinity too, gives 448 with its sign, and
    NaN gives 0x7f.
  }];
  let arguments = (ins F32:$low, F32:$high);
  let results = (outs I16:$result);
}

def Ptx_UnpackE4m3Op : Ptx_Op<"unpack_e4m3", [Pure]> {
  let summary = "`cvt.rn.f16x2.e4m3x2`: the low byte gives the low half. Exact; NaN gives 0x7fff";
  let arguments = (ins I16:$pair);
  let results = (outs I32:$result);
}

def Ptx_FmaPairsOp : Ptx_Op<"fma_pairs", [Pure]> {
  let summary = "`fma.rn.f16x2` or `fma.rn.bf16x2`: `a * b + c` in each half";
  let description = [{
    Rounds once, to nearest even. Subnormals are kept, overflow gives infinity, and NaN is 0x7fff.
  }];
  let arguments = (ins TypeAttr:$element, I32:$a, I32:$b, I32:$c);
  let results = (outs I32:$result);
  let assemblyFormat = "$element $a `,` $b `,` $c attr-dict";
}

def Ptx_PermuteOp : Ptx_Op<"permute", [Pure]> {
  let summary = "`prmt.b32`: picks four of the bytes of `low` (0 to 3) and `high` (4 to 7)";
  let description = [{
    The low three bits of nibble i of `selector` pick the result's byte i. If the nibble's top bit
    is set, the byte is eight copies of the picked byte's top bit.
  }];
  let arguments = (ins I32:$low, I32:$high, I32:$selector);
  let results = (outs I32:$result);
}

// Memory.

def Ptx_SharedBaseOp : Ptx_Op<"shared_base", [Pure]> {
  let summary = "The block's shared memory, aligned to 1,024 bytes";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Ptx_Word : AnyTypeOf<[I16, I32, I64, F32]>;

def Ptx_LoadOp : Ptx_Op<"load"> {
  let summary = "`ld.shared` or `ld.global`, by the address's type, of 1, 2 or 4 adjacent values";
  let arguments = (ins AnyTypeOf<[I32, I64]>:$address);
  let results = (outs Variadic<Ptx_Word>:$values);
}

def Ptx_ReadIfOp : Ptx_Op<"read_if"> {
  let summary = "A predicated `ld.global.nc` of 2 or 4 adjacent words, aligned to their whole size";
  let description = [{ Where `valid` is false it touches no memory and gives zeros. }];
  let arguments = (ins I64:$address, I1:$valid);
  let results = (outs Variadic<I32>:$words);
}

def Ptx_AtomicAddOp : Ptx_Op<"atomic_add"> {
  let summary = "`atom.global.add.u32`, relaxed: gives the old value";
  let arguments = (ins I64:$address, I32:$value);
  let results = (outs I32:$result);
}

def Ptx_AddOp : Ptx_Op<"add"> {
  let summary = "`red.global.add`, relaxed, of an `i64`, an `f32`, or from sm_90 two adjacent `f32`s";
  let description = [{ Floats are rounded to nearest even, and subnormals flushed. }];
  let arguments = (ins I64:$address, Variadic<AnyTypeOf<[I64, F32]>>:$values);
}

def Ptx_AwaitValueOp : Ptx_Op<"await_value"> {
  let summary = "Repeats `ld.acquire.gpu.global` until it gives `value`";
  let arguments = (ins I64:$address, I32:$value);
}

def Ptx_StoreReleaseOp : Ptx_Op<"store_release"> {
  let summary = "`st.release.gpu.global`";
  let arguments = (ins I64:$address, I32:$value);
}

def Ptx_StoreOp : Ptx_Op<"store"> {
  let summary = "`st.shared` or `st.global`, by the address's type, of 1, 2 or 4 adjacent values";
  let arguments = (ins AnyTypeOf<[I32, I64]>:$address, Variadic<Ptx_Word>:$values);
}

def Ptx_LdMatrixOp : Ptx_Op<"ldmatrix"> {
  let summary = "`ldmatrix.x4`: four 8x8 matrices of 16-bit numbers, whose rows the lanes address";
  let description = [{
    Lane 8 * i + r addresses row r of matrix i. Word i of a lane holds that matrix's row lane / 4 at
    columns lane % 4 * 2 and the next; with `transposed`, rows and columns change places.
  }];
  let arguments = (ins I32:$address, BoolAttr:$transposed);
  let results = (outs Variadic<I32>:$words);
}

def Ptx_StMatrixOp : Ptx_Op<"stmatrix"> {
  let summary = "`stmatrix.x4`: writes the words where `ldmatrix` would read them";
  let arguments = (ins I32:$address, Variadic<I32>:$words, BoolAttr:$transposed);
}

def Ptx_CpAsyncOp : Ptx_Op<"cp_async"> {
  let summary = "Starts a copy of `bytes` to shared memory, or of zeros if `read` is 0 and not `bytes`";
  let arguments = (ins I32:$target, I64:$source, I32:$read, I32Attr:$bytes);
}

def Ptx_CpAsyncWaitOp : Ptx_BareOp<"cp_async_wait"> { let summary = "`cp.async.wait_all`"; }

def Ptx_CpAsyncArriveOp : Ptx_Op<"cp_async_arrive"> {
  let summary = "Holds an mbarrier's phase open until the thread's copies so far have landed";
  let arguments = (ins I32:$barrier);
}

def Ptx_TmaLoadOp : Ptx_Op<"tma_load"> {
  let summary = "`cp.async.bulk.tensor`: starts a TMA tile's copy, which counts its bytes on `barrier`";
  let description = [{
    With `own_block` it names `shared::cta`, which takes PTX 8.6. Without, it names
    `shared::cluster`, of which `sm_120` makes a system call.
  }];
  let arguments = (ins I32:$target, I32:$barrier, AnyType:$map, Variadic<I32>:$coordinates,
                       UnitAttr:$own_block);
}

def Ptx_TmaStoreOp : Ptx_Op<"tma_store"> {
  let summary = "`cp.async.bulk.tensor` to global memory; with `add`, `cp.reduce.async.bulk.tensor`";
  let arguments = (ins I32:$source, AnyType:$map, Variadic<I32>:$coordinates, UnitAttr:$add);
}

def Ptx_BulkCommitOp : Ptx_BareOp<"bulk_commit"> {
  let summary = "`cp.async.bulk.commit_group`: closes a group of this thread's TMA stores";
}

def Ptx_BulkWaitOp : Ptx_BareOp<"bulk_wait"> {
  let summary = "`cp.async.bulk.wait_group`, for all but this thread's latest `pending` groups";
  let description = [{ With `read` it waits only until they have read shared memory. }];
  let arguments = (ins I32Attr:$pending, BoolAttr:$read);
}

def Ptx_FenceGlobalProxyOp : Ptx_BareOp<"fence_global_proxy"> {
  let summary = "`fence.proxy.async.global`: orders plain global accesses and TMA's, both ways";
}

def Ptx_FenceProxyOp : Ptx_BareOp<"fence_proxy"> {
  let summary = "`fence.proxy.async`: orders plain shared accesses before those of wgmma and TMA";
}

def Ptx_MbarrierInitOp : Ptx_Op<"mbarrier_init"> {
  let summary = "Starts an mbarrier in phase 0; each phase takes `count` arrivals";
  let arguments = (ins I32:$barrier, I32Attr:$count);
}

def Ptx_MbarrierArriveOp : Ptx_Op<"mbarrier_arrive"> {
  let summary = "`mbarrier.arrive`";
  let arguments = (ins I32:$barrier);
}

def Ptx_MbarrierExpectOp : Ptx_Op<"mbarrier_expect"> {
  let summary = "`mbarrier.expect_tx`: the phase also awaits `bytes` from TMA";
  let arguments = (ins I32:$barrier, I32:$bytes);
}

def Ptx_MbarrierWaitOp : Ptx_Op<"mbarrier_wait"> {
  let summary = "Waits until the current phase's parity is not `parity`";
  let description = [{ It repeats `try_wait.parity`, or with `polls` `test_wait.parity`. }];
  let arguments = (ins I32:$barrier, I32:$parity, UnitAttr:$polls);
}

// Matrix instructions.

def Ptx_MmaOp : Ptx_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "`mma.sync.m16n8k16.row.col` over the whole warp: `A · B + C`, in f32";
  let description = [{
    `lhs` is four words, `rhs` two, and `acc` and the results four numbers. With g = lane / 4 and
    t = lane % 4 * 2, and h = 0 or 1 for a word's low or high half:

        lhs[i] holds A[g + i % 2 * 8][t + h + i / 2 * 8]
        rhs[i] holds B[t + h + i * 8][g]
        acc[i] holds C[g + i / 2 * 8][t + i % 2], and so does result i

    In e4m3 it is `m16n8k32`. Then t = lane % 4 * 4 in `lhs` and `rhs`, h counts a word's bytes, and
    the 8 that moves along the depth is 16.
  }];
  let arguments = (ins TypeAttr:$element, Variadic<I32>:$lhs, Variadic<I32>:$rhs,
                       Variadic<F32>:$acc);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = [{
    $element `[` $lhs `]` `,` `[` $rhs `]` `,` `[` $acc `]` attr-dict `:` type($results)
  }];
}

def Ptx_WgmmaOp : Ptx_Op<"wgmma", [AttrSizedOperandSegments]> {
  let summary = "`wgmma.fence`, a chain of `wgmma.mma_async.m64nNk16`, and `wgmma.commit_group`";
  let description = [{
    N is twice the number of results. Step i adds `rhs_steps[i]` to the descriptor `rhs`. `lhs` is
    likewise a descriptor with `lhs_steps`, or else four registers for each step. With no `acc` the
    chain starts from zero. `rhs_rows_are_depth` is the instruction's transpose bit for B, and
    `lhs_rows_are_depth` that for an A in shared memory. In e4m3 a step is `k32`, and has neither.
  }];
  let arguments = (ins TypeAttr:$element, Variadic<AnyTypeOf<[I32, I64]>>:$lhs, I64:$rhs,
                       Variadic<F32>:$acc, DenseI32ArrayAttr:$lhs_steps,
                       DenseI32ArrayAttr:$rhs_steps, BoolAttr:$rhs_rows_are_depth,
                       UnitAttr:$lhs_rows_are_depth);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = [{
    $element `[` $lhs `]` `,` $rhs `,` `[` $acc `]` attr-dict `:` functional-type($lhs, $results)
  }];
}

def Ptx_WgmmaWaitOp : Ptx_Op<"wgmma_wait"> {
  let summary = "`wgmma.wait_group`. Values pass through it so that no use can move above it";
  let arguments = (ins Variadic<F32>:$inputs, I32Attr:$pending);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = "$inputs attr-dict `:` type($results)";
}
