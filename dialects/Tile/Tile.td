include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::lanewise::tile";
  let summary = "Kernels over tiles: copies, pipelines, matmul, reduce, scan and map";
  let description = [{
    A kernel is a `func.func` of `scf`, `arith`, `math`, `vector` and these ops, run by every thread
    of a block. A tile is a rank-2 `tensor` whose encoding, on a target that spreads it over threads,
    is a `#tile.layout`. One of shape Rx1 holds a value a row, and one of shape 1xC a value a column.
    All the threads of a role run an op that takes or gives a tile. Global addresses are `i64`.

    `Launch.h` names the attributes that say how kernels are launched.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

def Tile_TilesAgree : NativeOpTrait<"TilesAgree"> { let cppNamespace = "::lanewise::tile"; }
class Tile_OnTilesOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits, [Tile_TilesAgree])>;

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread holds which elements of a tile; see `Layout.h`";
  let parameters = (ins
      AttrParameter<"::lanewise::tile::Layout", "", "const ::lanewise::tile::Layout &">:$layout);
  let hasCustomAssemblyFormat = 1;
}

def Tile_Buffer : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "A matrix in a block's shared memory, arranged as the target likes";
  let parameters = (ins "int64_t":$rows, "int64_t":$cols, "::mlir::Type":$element);
  let assemblyFormat = "`<` $rows `,` $cols `,` $element `>`";
}

def Tile_Pipeline : TypeDef<Tile_Dialect, "Pipeline"> {
  let mnemonic = "pipeline";
  let summary = "A ring of stages that a role fills, and that it or another drains";
  let description = [{
    Each use names a turn, counted from 0, which uses stage `turn % stages`. `producers` and
    `consumers` count threads. A turn carries a message of `words` integers. `gathers` says whether
    `tile.gather` may fill its buffers.
  }];
  let parameters = (ins "int":$stages, "int":$producers, "int":$consumers, "int":$words,
                        "bool":$gathers);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_TensorMap : TypeDef<Tile_Dialect, "TensorMap"> {
  let mnemonic = "tensor_map";
  let summary = "A kernel argument that describes a tensor to the copy engine";
}

def Tile_Tile : 2DTensorOf<[AnyType]>;
def Tile_FloatTile : 2DTensorOf<[F32]>;

def Tile_Reduction : I32EnumAttr<"Reduction", "how elements combine", [
    I32EnumAttrCase<"Max", 0, "max">, I32EnumAttrCase<"Sum", 1, "sum">]> {
  let cppNamespace = "::lanewise::tile";
}

def Tile_Along : I32EnumAttr<"Along", "the lines of a tile whose elements combine", [
    I32EnumAttrCase<"Rows", 0, "rows">, I32EnumAttrCase<"Cols", 1, "cols">,
    I32EnumAttrCase<"Diagonals", 2, "diagonals">]> {
  let cppNamespace = "::lanewise::tile";
}

// Scalars.

class Tile_IndexOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}
def Tile_BlockIdOp : Tile_IndexOp<"block_id"> { let summary = "This block's place in the grid"; }
def Tile_BlockCountOp : Tile_IndexOp<"block_count"> { let summary = "The size of the grid"; }

def Tile_ThreadIdOp : Tile_IndexOp<"thread_id"> {
  let summary = "This thread's place in its role, or outside roles in its block";
}

def Tile_ReadOp : Tile_Op<"read", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a scalar or a vector from global memory that no running kernel writes";
  let description = [{ A vector has at most 16 bytes, and on a GPU is aligned to its size. }];
  let arguments = (ins I64:$address);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

def Tile_FetchOp : Tile_Op<"fetch"> {
  let summary = "Like `tile.read`, but stays in order, for memory that this launch writes";
  let arguments = (ins I64:$address);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

def Tile_WriteOp : Tile_Op<"write"> {
  let summary = "Writes a scalar, or a vector like `tile.read`'s, to global memory";
  let arguments = (ins I64:$address, AnyType:$value);
  let assemblyFormat = "$address `,` $value attr-dict `:` type($value)";
}

def Tile_ShuffleOp : Tile_Op<"shuffle", [AllTypesMatch<["value", "result"]>]> {
  let summary = "`value` as lane `lane` has it, modulo the lane count. All the lanes take part";
  let arguments = (ins AnyTypeOf<[I32, F32]>:$value, I32:$lane);
  let results = (outs AnyTypeOf<[I32, F32]>:$result);
  let assemblyFormat = "$value `,` $lane attr-dict `:` type($value)";
}

def Tile_PollOp : Tile_Op<"poll"> {
  let summary = "`value` as this thread's lane has it in each warp. The whole role takes part";
  let arguments = (ins AnyTypeOf<[I32, I64, F32]>:$value);
  let results = (outs Variadic<AnyTypeOf<[I32, I64, F32]>>:$results);
  let assemblyFormat = "$value attr-dict `:` functional-type($value, $results)";
}

def Tile_ClaimOp : Tile_Op<"claim"> {
  let summary = "Adds to an `i32` counter, once for the role; all its threads get the old value";
  let arguments = (ins I64:$address, I32:$amount);
  let results = (outs I32:$result);
  let assemblyFormat = "$address `,` $amount attr-dict";
}

def Tile_AllowNextOp : Tile_Op<"allow_next"> {
  let summary = "Lets the launch's next kernel start early, where the target can";
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitPriorOp : Tile_Op<"await_prior"> {
  let summary = "Waits until the launch's previous kernel is done";
  let description = [{
    A kernel that has this op may start early, but never before work outside its launch is done.
    It must pass the op before it touches what an earlier kernel writes.
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region of a tile op";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

// Tiles.

def Tile_MapOp : Tile_OnTilesOp<"map", [RecursiveMemoryEffects]> {
  let summary = "Computes tiles element by element";
  let description = [{
    The body takes the `i32` row and column, then an element of each input, and yields an element of
    each result. An input has the results' layout, or is broadcast from one that a `tile.reduce` of
    theirs along rows or columns may give. The body holds only `arith`, `math` and `tile.read`,
    and may use scalars from outside. An op that ignores the row, or the column, runs once for all
    the elements of a thread that agree in the other.

        %p = tile.map %s, %m : (tensor<128x64xf32>, tensor<128x1xf32>) -> tensor<128x64xf32> {
        ^bb0(%row: i32, %col: i32, %x: f32, %y: f32):
          %d = arith.subf %x, %y : f32
          tile.yield %d : f32
        }
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, $results) $body";
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_OnTilesOp<"reduce", [Pure]> {
  let summary = "Combines each row, each column or each diagonal, in a fixed order";
  let description = [{
    Rows give a tile of one column, which every thread that shares a row holds. A result of several
    columns, one for each such thread, leaves the exchange between threads to a later reduce.
    Columns give the same, transposed.

    Diagonals give one column in any layout. Element (r, c) counts in its row c - r + the input's
    rows - 1, and rows past the last diagonal are 0 or -inf.

    `max` may ignore a NaN.
  }];
  let arguments = (ins Tile_Reduction:$kind, Tile_FloatTile:$input,
                       DefaultValuedAttr<Tile_Along, "::lanewise::tile::Along::Rows">:$along);
  let results = (outs Tile_FloatTile:$result);
  let assemblyFormat = [{
    $kind $input (`along` $along^)? attr-dict `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ScanOp : Tile_OnTilesOp<"scan", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Combines each element with all before it in its row or column, in a fixed order";
  let description = [{ With `reverse`, it is with all after it. `max` may ignore a NaN. }];
  let arguments = (ins Tile_Reduction:$kind, Tile_FloatTile:$input, Tile_Along:$along,
                       UnitAttr:$reverse);
  let results = (outs Tile_FloatTile:$result);
  let assemblyFormat = "$kind $input `along` $along attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Tile_AnyOp : Tile_OnTilesOp<"any"> {
  let summary = "Whether a flag is set in any row that runs in step with this thread's";
  let description = [{
    It guards work that changes nothing in a row whose flag is clear, so a target may answer for any
    group of rows that includes the thread's own.
  }];
  let arguments = (ins 2DTensorOf<[I1]>:$flags);
  let results = (outs I1:$result);
  let assemblyFormat = "$flags attr-dict `:` type($flags)";
}

def Tile_ConvertOp : Tile_OnTilesOp<"convert", [Pure]> {
  let summary = "Rounds a tile to a type that a matmul takes. Past e4m3's range it gives ±448";
  let arguments = (ins Tile_FloatTile:$input);
  let results = (outs 2DTensorOf<[F16, BF16, F8E4M3FN]>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

class Tile_RearrangeOp<string mnemonic>
    : Tile_OnTilesOp<mnemonic, [Pure, AllElementTypesMatch<["input", "result"]>]> {
  let arguments = (ins Tile_Tile:$input);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_TransposeOp : Tile_RearrangeOp<"transpose"> {
  let summary = "Swaps a tile's rows and columns, and its layout's, so no element changes thread";
}

def Tile_ConvertLayoutOp : Tile_RearrangeOp<"convert_layout"> {
  let summary = "The same tile in another layout";
  let description = [{
    It renames registers, shuffles, or goes through shared memory, whichever is cheapest.
  }];
}

def Tile_ReinterpretOp : Tile_RearrangeOp<"reinterpret"> {
  let summary = "Each thread's values under another layout, which permutes the elements for free";
  let description = [{ The result may have fewer, and takes those from `first` on. }];
  let arguments = (ins Tile_Tile:$input, DefaultValuedAttr<I32Attr, "0">:$first);
}

def Tile_MatmulOp : Tile_OnTilesOp<"matmul"> {
  let summary = "Starts `lhs · rhs + acc`";
  let description = [{
    The result may be used, and the operands changed, only after a `tile.wait` that covers it. An
    `rhs` that is not transposed may have more columns than the result, which takes the first.

    `transposed` takes `rhs`'s transpose, and `lhs_transposed` that of an `lhs` that is a buffer.
    Each thread holds the same rows of the result as of an `lhs` that is a tile.

    In e4m3, `rhs` is `transposed` and `lhs` is not. Beside an `lhs` that is a tile, `rhs` is what a
    `tile.transpose_copy` wrote.
  }];
  let arguments = (ins AnyTypeOf<[Tile_Tile, Tile_Buffer]>:$lhs, Tile_Buffer:$rhs,
                       Optional<Tile_FloatTile>:$acc, UnitAttr:$transposed,
                       UnitAttr:$lhs_transposed);
  let results = (outs Tile_FloatTile:$result);
  let assemblyFormat = "$lhs `,` $rhs (`,` $acc^)? attr-dict `:` functional-type(operands, $result)";
  let extraClassDeclaration = "int depth();";
  let hasVerifier = 1;
}

def Tile_RealRowsOp : Tile_Op<"real_rows"> {
  let summary = "Says that only the first `count` rows of the matmuls that follow in its block matter";
  let description = [{ A target may then take the other rows of `lhs` for zeros. }];
  let arguments = (ins I32:$count);
  let assemblyFormat = "$count attr-dict";
}

def Tile_WaitOp : Tile_Op<"wait", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Waits until at most the latest `pending` matmuls are unfinished";
  let arguments = (ins Tile_FloatTile:$input, I32Attr:$pending);
  let results = (outs Tile_FloatTile:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Tile_LoadOp : Tile_OnTilesOp<"load", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a buffer as a tile of the same shape and element type";
  let arguments = (ins Tile_Buffer:$buffer);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_PutOp : Tile_OnTilesOp<"put"> {
  let summary = "Writes a tile to a buffer of the same shape and element type";
  let description = [{
    Another role may read it once it has taken the turn that this role commits next, and this role
    after a `tile.sync`.
  }];
  let arguments = (ins Tile_Tile:$input, Tile_Buffer:$buffer);
  let assemblyFormat = [{
    $input `,` $buffer attr-dict `:` type($input) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Tile_TransposeCopyOp : Tile_Op<"transpose_copy"> {
  let summary = "Writes the transpose of a buffer of e4m3 numbers to another, as part of a turn";
  let description = [{
    Only a matmul whose `lhs` is a tile can read `to`: every 16 of its columns are in the order in
    which that tile's registers hold them, which spares the threads an exchange. The whole role
    takes part.
  }];
  let arguments = (ins Tile_Buffer:$from, Tile_Buffer:$to);
  let assemblyFormat = [{
    $from `,` $to attr-dict `:` qualified(type($from)) `,` qualified(type($to))
  }];
  let hasVerifier = 1;
}

def Tile_PickOp : Tile_Op<"pick", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads adjacent elements of one row of a buffer, for this thread alone";
  let description = [{
    The vector has 4, 8 or 16 bytes, and `col` is a multiple of its length. Eight adjacent threads
    do not delay each other if they take 128 adjacent bytes of a row, or one column of eight rows.
  }];
  let arguments = (ins Tile_Buffer:$buffer, I32:$row, I32:$col);
  let results = (outs FixedVectorOfRank<[1]>:$result);
  let assemblyFormat = [{
    $buffer `[` $row `,` $col `]` attr-dict `:` qualified(type($buffer)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_OnTilesOp<"store"> {
  let summary = "Writes a tile's first `cols` columns to global memory, rounded to `element`";
  let description = [{
    The body takes a row, and yields its address and whether to write it. On a GPU, rows of more
    than one column start at multiples of 16 bytes. A body that takes a column too does the same for
    each element.

    With `places`, it also takes that tile's element.
    With `add`, each element is added atomically to the `f32` that is there; or, being whole, to the
    `i64`. A scatter that is not `dense` may pass over zeros, and sum first those that go to one address.
  }];
  let arguments = (ins Tile_FloatTile:$input, Optional<2DTensorOf<[I64]>>:$places,
                       TypeAttr:$element, I32Attr:$cols, UnitAttr:$add, UnitAttr:$dense);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$input attr-dict `:` type($input) (`at` $places^ `:` type($places))? $body";
  let extraClassDeclaration = "bool scatters() { return getBody().getNumArguments() > 1; }";
  let hasVerifier = 1;
}

// Buffers and copies.

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "Reserves `stages` buffers for the whole kernel, and gives the first";
  let arguments = (ins I32Attr:$stages);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_StageOp : Tile_Op<"stage", [Pure, AllTypesMatch<["first", "result"]>]> {
  let summary = "The buffer at `index` among those of a `tile.alloc`";
  let arguments = (ins Tile_Buffer:$first, I32:$index);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "$first `[` $index `]` attr-dict `:` qualified(type($first))";
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "A buffer's memory as a buffer of another shape, which it has room for";
  let description = [{ What is written through one of them is garbage in the other. }];
  let arguments = (ins Tile_Buffer:$buffer);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = [{
    $buffer attr-dict `:` qualified(type($buffer)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather"> {
  let summary = "Fills a buffer from runs of `run` adjacent `element`s in global memory";
  let description = [{
    The body takes the row and the first column of a run. It yields the run's address, and whether
    to read it: if not, the run is zeros. A third value, where there is one, says to read only the
    element at that address and repeat it; or it is an `f32` that multiplies a run of e4m3 numbers,
    each product being rounded to bf16. Elements are converted to the buffer's type. On a GPU a run
    is aligned to its size.

    With `cols`, it fills only so many columns from `first_col`, and the body counts from there.
    Both are multiples of 64.

    All the threads of a role share the work, which is complete once a `tile.take` has matched the
    role's next `tile.commit`; outside a role it is complete at once. A `blocking` gather is waited
    for by the threads that make it, so its pipeline need not allow `gathers`.
  }];
  let arguments = (ins Tile_Buffer:$buffer, TypeAttr:$element, I32Attr:$run, UnitAttr:$blocking,
                       DefaultValuedAttr<I32Attr, "0">:$first_col,
                       DefaultValuedAttr<I32Attr, "0">:$cols);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) $body";
  let extraClassDeclaration = "int width(); bool scales();";
  let hasVerifier = 1;
}

def Tile_TabulateOp : Tile_Op<"tabulate"> {
  let summary = "Fills a buffer of one column, as part of a turn, with what the body gives each row";
  let description = [{ The body is like a map's, takes the `i32` row, and yields 32 or 64 bits. }];
  let arguments = (ins Tile_Buffer:$buffer);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) $body";
  let hasVerifier = 1;
}

def Tile_SpreadOp : Tile_OnTilesOp<"spread", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a buffer of one column as a tile's columns, or its diagonals";
  let description = [{
    Element (r, c) is the buffer's c, or with `diagonal` its c - r + the tile's rows - 1.
  }];
  let arguments = (ins Tile_Buffer:$buffer, UnitAttr:$diagonal);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_TmaLoadOp : Tile_Op<"tma_load"> {
  let summary = "Has the copy engine fill `rows` rows of a buffer, as part of a turn";
  let description = [{
    `coordinates` place the tile on each of the map's axes. The columns run along the first.
    The rows start at `first_row`, a multiple of 8.
  }];
  let arguments = (ins Tile_TensorMap:$map, Variadic<I32>:$coordinates, Tile_Buffer:$buffer,
                       I32:$rows, Tile_Pipeline:$pipeline, I32:$turn,
                       DefaultValuedAttr<I32Attr, "0">:$first_row);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `,` $buffer `,` $rows `,` $pipeline `[` $turn `]` attr-dict
    `:` qualified(type($buffer)) `,` qualified(type($pipeline))
  }];
}

def Tile_TmaStoreOp : Tile_Op<"tma_store"> {
  let summary = "Has TMA start to copy a buffer to global memory, or with `add` to add it there";
  let description = [{
    The map's tile has the buffer's rows. `coordinates` place it on each axis, and are not negative.
    What falls outside the tensor is left out. The buffer stays as it is, and the role does not end,
    until a `tile.await_stores` covers this op.
  }];
  let arguments = (ins Tile_TensorMap:$map, Variadic<I32>:$coordinates, Tile_Buffer:$buffer,
                       UnitAttr:$add);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `,` $buffer attr-dict `:` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Tile_AwaitStoresOp : Tile_Op<"await_stores"> {
  let summary = "Waits until all but the latest `pending` TMA stores have read their buffers";
  let description = [{ It counts the role's own stores, and the whole role takes part. }];
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "attr-dict";
}

// Order among threads and among blocks.

def Tile_SyncOp : Tile_Op<"sync"> {
  let summary = "Waits for all the role's threads, so that each sees what the others have put";
  let assemblyFormat = "attr-dict";
}

class Tile_OrderOp<string mnemonic> : Tile_Op<mnemonic> {
  let arguments = (ins I64:$counter, I32:$place);
  let assemblyFormat = "$counter `[` $place `]` attr-dict";
}

def Tile_EnterOp : Tile_OrderOp<"enter"> {
  let summary = "Has the role wait until the `i32` at `counter` is `place`";
  let description = [{
    With `tile.leave`, it puts the stores of several blocks in a fixed order. No other block may
    touch what a role stores or adds to between the two. The blocks with earlier places must have
    started already, as they have if places rise with the tickets of a `tile.claim`.
  }];
}

def Tile_LeaveOp : Tile_OrderOp<"leave"> {
  let summary = "Sets the `i32` at `counter` to `place + 1`, once all the role's stores are done";
}

// Roles and pipelines.

def Tile_RolesOp : Tile_Op<"roles"> {
  let summary = "Splits the block's threads among regions that run side by side";
  let description = [{
    `threads` and `registers` hold a number for each region; 0 registers leaves the share as it was
    at launch. Roles that fit in one matmul group together share it, and must agree in `registers`.
    This op ends the kernel.
  }];
  let arguments = (ins DenseI32ArrayAttr:$threads, DenseI32ArrayAttr:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "attr-dict-with-keyword $roles";
  let hasVerifier = 1;
}

def Tile_PipelineOp : Tile_Op<"pipeline"> {
  let summary = "Sets a pipeline up, before the roles start";
  let results = (outs Tile_Pipeline:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

class Tile_TurnOp<string mnemonic> : Tile_Op<mnemonic> {
  let arguments = (ins Tile_Pipeline:$pipeline, I32:$turn);
  let assemblyFormat = "$pipeline `[` $turn `]` attr-dict `:` qualified(type($pipeline))";
}

def Tile_AcquireOp : Tile_TurnOp<"acquire"> {
  let summary = "Waits until the consumers have released the turn's stage";
}
def Tile_CommitOp : Tile_Op<"commit"> {
  let summary = "Hands the turn's copies and its message to the consumers";
  let arguments = (ins Tile_Pipeline:$pipeline, I32:$turn, Variadic<I32>:$message);
  let assemblyFormat = [{
    $pipeline `[` $turn `]` `(` $message `)` attr-dict `:` qualified(type($pipeline))
  }];
  let hasVerifier = 1;
}
def Tile_TakeOp : Tile_TurnOp<"take"> {
  let summary = "Waits until the turn is committed and its copies have landed; gives its message";
  let description = [{ `for_matmul` says that a matmul will read the turn's buffers. }];
  let arguments = (ins Tile_Pipeline:$pipeline, I32:$turn, UnitAttr:$for_matmul);
  let results = (outs Variadic<I32>:$message);
  let assemblyFormat = [{
    $pipeline `[` $turn `]` attr-dict `:` qualified(type($pipeline)) (`->` type($message)^)?
  }];
  let hasVerifier = 1;
}
def Tile_ReleaseOp : Tile_TurnOp<"release"> {
  let summary = "Gives the turn's stage back to the producer";
}

def Tile_PingPongStep : I32EnumAttr<"PingPongStep", "a step of the relay", [
    I32EnumAttrCase<"Start", 0, "start">, I32EnumAttrCase<"Take", 1, "take">,
    I32EnumAttrCase<"Pass", 2, "pass">]> {
  let cppNamespace = "::lanewise::tile";
}

def Tile_PingPongOp : Tile_Op<"ping_pong"> {
  let summary = "Makes a role's matmul groups issue their matmuls in rotation";
  let description = [{
    One group's softmax then hides under another's matmul. Each group runs `start` once, then
    `take` and `pass` in pairs. It changes timing alone.
  }];
  let arguments = (ins Tile_PingPongStep:$step);
  let assemblyFormat = "$step attr-dict";
}
