// Builds one kernel in the tile dialect. Tile.td says what each op means.
#pragma once

#include "dialects/Tile/Tile.h"
#include "runtime/Artifact/Artifact.h"
#include "templates/Kit/Ir/Emitter.h"
#include "templates/Kit/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace lanewise {

/// Where a run of elements lies in global memory, and whether to touch it.
struct Access {
  Val address;
  Val valid;
  Val repeat; ///< For gathers, and optional: the run is one element, repeated.
  Val scale;  ///< In its place: what the run's e4m3 numbers are multiplied by.
};

/// A tile or a buffer as an operand of a matmul.
struct Factor {
  Factor(const Val &matrix, bool transposed = false) : matrix(matrix), transposed(transposed) {}

  Val matrix;
  bool transposed;
};

inline Factor transposed(const Val &matrix) { return {matrix, true}; }

struct Role {
  int threads;
  int registers;
  Emitter::Body body;
};

class KernelBuilder : public Emitter {
public:
  /// Takes the row, the column and an element of each input.
  using MapBody = llvm::function_ref<Vals(Val, Val, const Vals &)>;

  /// Appends the kernel to `variant`, and builds inside it from here on.
  KernelBuilder(mlir::ModuleOp variant, llvm::StringRef name, const Target &target, int threads,
                const Formula &grid);

  /// Comes before anything is built.
  void setThreads(int threads);
  /// Has the assembler leave a core the registers for so many blocks of the kernel.
  void setResidents(int blocks);

  /// The value of a formula at launch. Each distinct one becomes a kernel argument.
  Val argument(const Formula &formula, mlir::Type type);
  Val intArgument(const Formula &formula) { return argument(formula, getI32Type()); }
  Val wideArgument(const Formula &formula) { return argument(formula, getI64Type()); }
  Val tensorMap(const TensorMap &map);

  Val blockId() { return wrap(make<tile::BlockIdOp>()); }
  Val threadId() { return wrap(make<tile::ThreadIdOp>()); }
  Val blockCount() { return wrap(make<tile::BlockCountOp>()); }
  Val read(const Val &address, mlir::Type type) { return wrap(make<tile::ReadOp>(type, address)); }
  Val fetch(const Val &address, mlir::Type type) {
    return wrap(make<tile::FetchOp>(type, address));
  }
  void write(const Val &address, const Val &value) { make<tile::WriteOp>(address, value); }
  Val shuffle(const Val &value, const Val &lane) {
    return wrap(make<tile::ShuffleOp>(value, lane));
  }
  Val claim(const Val &counter, const Operand &amount = 1) {
    return wrap(make<tile::ClaimOp>(counter, i32(0) + amount));
  }
  /// `value` as this thread's lane has it in each warp of the role.
  Vals poll(const Val &value) {
    const llvm::SmallVector<mlir::Type> types(roleThreads / target.lanes, value.type());
    return wrapAll(make<tile::PollOp>(types, value).getResults());
  }
  /// `fallback`, with no read, unless `condition` holds.
  Val readIf(const Val &condition, const Val &address, const Val &fallback);

  /// A tile's type, laid out as the target's matmul leaves it. So many matmul groups share
  /// each row, side by side.
  mlir::RankedTensorType tileType(int rows, int cols, int groupsAcross = 1) const;
  mlir::RankedTensorType tileType(const tile::Layout &layout) const;
  /// The type with a value for each row of `tile`; and with one for each thread that shares a row.
  mlir::RankedTensorType perRow(mlir::Type tile) const;
  mlir::RankedTensorType perThread(mlir::Type tile, tile::Along along = tile::Along::Rows) const;
  /// The type with a value for each column; and one column with at least a row for each diagonal.
  mlir::RankedTensorType perCol(mlir::Type tile) const;
  mlir::RankedTensorType perDiagonal(mlir::Type tile) const;

  /// The results are shaped like `shape`, with the element types that `body` gives.
  Vals map(mlir::Type shape, llvm::ArrayRef<Val> inputs, MapBody body);
  /// The same with one result, shaped like the first input, that ignores row and column.
  Val map(llvm::ArrayRef<Val> inputs, llvm::function_ref<Val(const Vals &)> body);
  Val fill(mlir::Type shape, double value);
  Val reduce(tile::Reduction kind, const Val &input, mlir::Type result,
             tile::Along along = tile::Along::Rows);
  /// The result's type is `perRow`, `perCol` or `perDiagonal`.
  Val reduce(tile::Reduction kind, const Val &input, tile::Along along);
  Val scan(tile::Reduction kind, const Val &input, tile::Along along, bool reverse = false) {
    return wrap(make<tile::ScanOp>(kind, input, along, reverse));
  }
  Val any(const Val &flags) { return wrap(make<tile::AnyOp>(getI1Type(), flags)); }
  Val convert(const Val &input, mlir::Type element);
  Val transpose(const Val &input);
  Val reinterpret(const Val &input, const tile::Layout &layout, int first = 0);
  /// `input` in the layout of the type `like`.
  Val convertLayout(const Val &input, mlir::Type like);
  /// `rhs` is a buffer. An `lhs` that is a tile is brought to the layout that the target takes.
  /// With no `acc`, matmul groups that the rows leave over divide the columns.
  Val matmul(const Factor &lhs, const Factor &rhs, const Val &acc = {});
  Val matmulTransposed(const Val &lhs, const Val &rhs) { return matmul(lhs, transposed(rhs)); }
  Val wait(const Val &product, int pending = 0);
  /// In the layout of the type `like`, or else of `tileType`.
  Val load(const Val &buffer, mlir::Type like = {});
  /// A buffer of one column, as a value for each row of `tile`.
  Val loadPerRow(const Val &buffer, mlir::Type tile) { return load(buffer, perRow(tile)); }
  /// The same, for each column.
  Val loadPerCol(const Val &buffer, mlir::Type tile) {
    return loadTransposed(buffer, perCol(tile));
  }
  /// A buffer's transpose, in the layout of the type `like`.
  Val loadTransposed(const Val &buffer, mlir::Type like);
  void put(const Val &input, const Val &buffer) { make<tile::PutOp>(input, buffer); }
  Val pick(const Val &buffer, const Val &row, const Val &col, int count) {
    return wrap(make<tile::PickOp>(mlir::VectorType::get(count, tile::elementOf(buffer.type())),
                                   buffer, row, col));
  }
  void sync() { make<tile::SyncOp>(); }

  void store(const Val &input, mlir::Type element, int cols, llvm::function_ref<Access(Val)> row);
  /// Writes each `f32` at a place of its own.
  tile::StoreOp scatter(const Val &input, llvm::function_ref<Access(Val, Val)> element,
                        bool add = false);
  /// These add to `f32`s atomically: whole rows, aligned as for `store`, or each element at a place
  /// of its own.
  void add(const Val &input, int cols, llvm::function_ref<Access(Val)> row);
  tile::StoreOp scatterAdd(const Val &input, llvm::function_ref<Access(Val, Val)> element) {
    return scatter(input, element, /*add=*/true);
  }
  /// The same, to `f32`s or `i64`s. `element` also gets that of `places`, if those exist.
  void scatterAdd(const Val &input, const Val &places, mlir::Type sums,
                  llvm::function_ref<Access(const Vals &)> element);
  void tmaStore(const Val &map, llvm::ArrayRef<Val> at, const Val &buffer) {
    make<tile::TmaStoreOp>(map, valuesOf(at), buffer, /*add=*/false);
  }
  void tmaAdd(const Val &map, llvm::ArrayRef<Val> at, const Val &buffer) {
    make<tile::TmaStoreOp>(map, valuesOf(at), buffer, /*add=*/true);
  }
  void awaitStores(int pending = 0) { make<tile::AwaitStoresOp>(pending); }
  /// Makes the stores of `body` after those of each earlier `place` at the same `counter`.
  void inOrder(const Val &counter, const Val &place, Body body);

  Val alloc(int stages, int rows, int cols, mlir::Type element);
  tile::GatherOp gather(const Val &buffer, mlir::Type element, int run,
                        llvm::function_ref<Access(Val, Val)> source);
  void tabulate(const Val &buffer, llvm::function_ref<Val(const Val &)> entry);
  void roles(llvm::ArrayRef<Role> roles);

  const Target &target;
  /// Whether tiles are laid out as a matmul with swapped operands leaves them.
  bool swapsOperands = false;

private:
  Val addArgument(mlir::Type type, llvm::StringRef key, mlir::Attribute description);
  void fillStore(tile::StoreOp op, int indices, llvm::function_ref<Access(const Vals &)> where);
  /// How many matmul groups of the role share each row of a result.
  int groupsAcross(int rows) const;

  mlir::func::FuncOp function;
  int roleThreads = 0;
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, mlir::Value> arguments;
};

} // namespace lanewise
