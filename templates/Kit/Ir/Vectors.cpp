#include "templates/Kit/Ir/Vectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The type of each vector of a run.
VectorType pieceOf(Type element, int64_t count) {
  return VectorType::get({std::min<int64_t>(count, vectorBytes / tile::bytesOf(element))}, element);
}

template <typename Op> Vals load(KernelBuilder &k, const Val &address, Type element, int count) {
  const VectorType piece = pieceOf(element, count);
  Vals vectors;
  for (int64_t i = 0; i < count / piece.getNumElements(); ++i)
    vectors.push_back(k.wrap(k.make<Op>(piece, address + i * vectorBytes)));
  return vectors;
}

} // namespace

Vals readVectors(KernelBuilder &k, const Val &address, Type element, int count) {
  return load<tile::ReadOp>(k, address, element, count);
}

Vals fetchVectors(KernelBuilder &k, const Val &address, Type element, int count) {
  return load<tile::FetchOp>(k, address, element, count);
}

void writeVectors(KernelBuilder &k, const Val &address, ArrayRef<Val> vectors) {
  for (auto [i, piece] : llvm::enumerate(vectors))
    k.write(address + i * vectorBytes, piece);
}

Vals toFloats(ArrayRef<Val> vectors) {
  Vals floats;
  for (Val piece : vectors) {
    Emitter &e = piece.emitter();
    const VectorType wide = cast<VectorType>(piece.type()).clone(e.getF32Type());
    if (piece.type() != wide)
      piece = e.fold<arith::ExtFOp>(wide, Value(piece));
    for (int64_t i = 0; i < wide.getNumElements(); ++i)
      floats.push_back(e.fold<vector::ExtractOp>(Value(piece), ArrayRef<int64_t>(i)));
  }
  return floats;
}

Vals toVectors(ArrayRef<Val> floats, Type element) {
  Emitter &e = floats.front().emitter();
  const VectorType piece = pieceOf(element, std::ssize(floats));
  const Type wideType = VectorType::get(piece.getShape(), e.getF32Type());
  Vals vectors;
  for (; !floats.empty(); floats = floats.drop_front(piece.getNumElements())) {
    const Val wide = e.fold<vector::FromElementsOp>(
        wideType, valuesOf(floats.take_front(piece.getNumElements())));
    vectors.push_back(element.isF32() ? wide : e.fold<arith::TruncFOp>(piece, Value(wide)));
  }
  return vectors;
}

} // namespace lanewise
