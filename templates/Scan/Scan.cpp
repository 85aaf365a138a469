#include "templates/Scan/Scan.h"

#include "templates/Kit/Ir/Ring.h"
#include "templates/Kit/Planning/Planner.h"
#include "templates/Kit/Signature/Signature.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;

namespace lanewise {
namespace {

int sliceWidth(int whole) {
  int width = chunkSize;
  while (whole % width != 0)
    width -= 8;
  return width;
}

/// A thread's rows are 16 apart, so they share the first sum.
Val rowAddress(const Val &start, const Val &row, const Operand &stride) {
  return (start + (row & 15).u64() * stride) + (row & -16).u64() * stride;
}

Val isPacked(KernelBuilder &k) { return k.intArgument("cu_seqlens.given") != 0; }

Val chunksInEachRow(KernelBuilder &k, const Scan &scan) {
  return k.intArgument(llvm::formatv("ceildiv({0}, {1})", scan.tokens, chunkSize));
}

} // namespace

Val inverseNorm(const Val &squares) {
  return squares.emitter().fold<math::RsqrtOp>(squares + normEpsilon);
}

void RowSource::gather(KernelBuilder &k, const Val &buffer) const {
  const int bytes = tile::bytesOf(element), room = tile::shapeOf(buffer.type()).col;
  const int run = k.target.lanes == 1 ? std::gcd(cols, room) : tile::Swizzle::chunkBytes / bytes;
  k.gather(buffer, element, run, [&](Val index, Val col) {
    const Access start = row(index);
    return Access{start.address + (col * bytes).u64(),
                  room > cols ? start.valid & (col < cols) : start.valid};
  });
}

void Scan::layOut() {
  Builder b(dtype.getContext());
  const Type f32 = b.getF32Type();
  operand = target.halfMatmul ? dtype : f32;
  fine = target.halfMatmul ? b.getF16Type() : f32;
  depth = static_cast<int>(llvm::alignTo(keyDim, 16));
  keyWidth = sliceWidth(keyDim);
  valueWidth = sliceWidth(valueDim);
  slots = llvm::formatv("(cu_seqlens.given ? {0} / {1} + {2} : {2} * ceildiv({0}, {1}))", tokens,
                        chunkSize, rows);
  records = slots + " * " + heads;

  const auto add = [&](Part part, bool wanted, int height, int cols, Type element) {
    parts[static_cast<size_t>(part)] = {recordBytes, height, cols, element};
    if (wanted)
      recordBytes += static_cast<int>(llvm::alignTo(height * cols * tile::bytesOf(element), 128));
  };
  add(Part::Columns, true, static_cast<int>(Column::Count), chunkSize, f32);
  add(Part::Decays, byChannel, 1, keyDim, f32);
  add(Part::Inverse, delta, chunkSize, chunkSize, operand);
  add(Part::Scores, keepsScores(), chunkSize, chunkSize, operand);
  add(Part::Overlaps, byChannel && delta && backward, chunkSize, chunkSize, operand);
  add(Part::DecayedQueries, byChannel, chunkSize, keyDim, operand);
  add(Part::KeysFromStart, byChannel && delta, chunkSize, keyDim, operand);
  add(Part::KeysToEnd, byChannel, chunkSize, keyDim, operand);
  add(Part::DOut, backward, chunkSize, valueDim, operand);
  for (const Part part : {Part::Updates, Part::DUpdates})
    add(part, backward, valueDim, chunkSize, operand);
  for (const Part part : {Part::States, Part::DStates})
    add(part, backward, valueDim, keyDim, operand);
  for (const Part part : {Part::DQueries, Part::DKeys})
    add(part, backward, chunkSize, keyDim, dtype);
}

ScanRow Scan::row(ContentCheck &check, const Val &index) const {
  KernelBuilder &k = check.k;
  Var start = k.i32(0), length = k.intArgument(tokens);
  k.when(isPacked(k),
         [&] { std::tie(start, length) = spanOf(check, "cu_seqlens", index, tokens); });
  return {index,
          select(isPacked(k), 0, index),
          start,
          length,
          check.passes(),
          select(isPacked(k), start / chunkSize + index, index * chunksInEachRow(k, *this))};
}

ScanRow Scan::row(KernelBuilder &k, const Val &index) const {
  ContentCheck check(k);
  return row(check, index);
}

void Scan::inSlot(KernelBuilder &k, const Val &slot,
                  function_ref<void(const ScanRow &, const Val &)> body) const {
  Var index = slot / chunksInEachRow(k, *this);
  k.when(isPacked(k), [&] {
    index = lastReached(k, k.intArgument(rows), [&](const Val &at) {
      const Val start = k.read(entryAddress(k, "cu_seqlens", at), k.getI32Type());
      return clamp(start, 0, k.intArgument(tokens)) / chunkSize + at <= slot;
    });
  });
  const ScanRow owner = row(k, index);
  k.when(isBelow(slot - owner.firstSlot, owner.chunks()),
         [&] { body(owner, slot - owner.firstSlot); });
}

Chunk::Chunk(KernelBuilder &k, const Scan &scan, const ScanRow &row, const Val &index,
             const Val &head)
    : k(k), scan(scan), row(row), head(head), first(index * chunkSize),
      count(min(row.length - first, chunkSize)),
      number((row.firstSlot + index) * k.intArgument(scan.heads) + head),
      record(k.wideArgument("workspace") + number.u64() * scan.recordBytes) {}

Val Chunk::address(const RowTensor &tensor, const Val &ofHead, const Val &token) const {
  return tensor.address(k, row.batch, ofHead, row.start + first + min(token, count - 1));
}

RowSource Chunk::tokens(const std::string &name, Type element, const Val &firstCol, int cols,
                        int allCols) const {
  const Val firstToken = row.start + first;
  RowTensor tensor = scan.tensor(name, element, cols);
  const Val start =
      tensor.address(k, row.batch, head, firstToken) + (firstCol * tile::bytesOf(element)).u64();
  tensor.firstCol = firstCol, tensor.allCols = allCols;
  const Val stride = k.wideArgument(llvm::formatv("{0}.stride[1] * {0}.bytes", name));
  return {element, cols,
          [start, stride, count = count](Val token) {
            return Access{rowAddress(start, token, stride), token < count};
          },
          [&k = k, tensor, batch = row.batch, head = head, firstToken](const Ring &ring,
                                                                       const Val &buffer) {
            tensor.tmaLoad(k, ring, buffer, batch, head, firstToken);
          },
          count == chunkSize};
}

RowSource Chunk::grouped(const std::string &name, const Val &firstCol, int cols) const {
  Chunk shared = *this;
  shared.head = scan.keyHead(k, head);
  return shared.tokens(name, scan.dtype, firstCol, cols, scan.keyDim);
}

Val Chunk::address(Part part, const Val &index, const Val &col) const {
  const Scan::Matrix &matrix = scan.parts[static_cast<size_t>(part)];
  return record + ((index * matrix.cols + col) * tile::bytesOf(matrix.element)).u64() +
         matrix.offset;
}

RowSource Chunk::block(Part part, const Val &firstRow, int rows, const Val &firstCol,
                       int cols) const {
  const Scan::Matrix &matrix = scan.parts[static_cast<size_t>(part)];
  const int stride = matrix.cols * tile::bytesOf(matrix.element);
  RowSource source{matrix.element, cols,
                   [start = address(part, firstRow, firstCol), stride, rows](Val at) {
                     return Access{rowAddress(start, at, stride),
                                   rows == chunkSize ? at.emitter().flag(true) : at < rows};
                   }};
  source.allValid = k.flag(rows == chunkSize);
  source.tmaLoad = [=, &k = k, &scan = scan, number = number](const Ring &ring, const Val &buffer) {
    const Val map = k.tensorMap(
        {.dtype = dtypeOf(matrix.element),
         .address = "workspace + " + std::to_string(matrix.offset),
         .sizes = {std::to_string(matrix.cols), std::to_string(matrix.rows), scan.records},
         .byteStrides = {std::to_string(stride), std::to_string(scan.recordBytes)},
         .box = {std::to_string(chunkSize), std::to_string(chunkSize), "1"}});
    ring.tmaLoad(map, {firstCol, firstRow, number}, buffer, k.i32(chunkSize), 0);
  };
  return source;
}

RowSource Chunk::whole(Part part) const {
  const Scan::Matrix &matrix = scan.parts[static_cast<size_t>(part)];
  return block(part, k.i32(0), matrix.rows, k.i32(0), matrix.cols);
}

RowSource Chunk::channels(Part part, const Val &slice) const {
  return block(part, slice * scan.valueWidth, scan.valueWidth, k.i32(0),
               scan.parts[static_cast<size_t>(part)].cols);
}

Val Chunk::read(Column column, Type line) const {
  if (isConstant(column))
    return k.map(line, {}, [&](Val, Val, const Vals &) {
      return Vals{column == Column::QueryNorm ? scan.scale.value(k) : k.f32(1)};
    })[0];
  const bool down = tile::shapeOf(line).col == 1;
  const Val start = address(Part::Columns, k.i32(static_cast<int>(column)), k.i32(0));
  return k.map(line, {}, [&](Val at, Val col, const Vals &) {
    return Vals{k.read(start + (down ? at : col).i64() * 4, k.getF32Type())};
  })[0];
}

void Chunk::write(Column column, const Val &perRow) const {
  k.store(perRow, k.getF32Type(), 1, [&](Val token) {
    return Access{address(Part::Columns, k.i32(static_cast<int>(column)), token), k.flag(true)};
  });
}

} // namespace lanewise
