// One thread's runs of adjacent floats in global memory. They move as vectors of up to 16 bytes,
// which a GPU needs aligned to their size, and are computed on as `f32` scalars.
#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

/// The bytes of the widest access.
constexpr int vectorBytes = 16;

/// The vectors that hold `count` elements, a power of two, as they are in memory.
Vals readVectors(KernelBuilder &k, const Val &address, mlir::Type element, int count);
/// The same by `tile.fetch`. To overlap several, issue them all before the first `toFloats`.
Vals fetchVectors(KernelBuilder &k, const Val &address, mlir::Type element, int count);
void writeVectors(KernelBuilder &k, const Val &address, llvm::ArrayRef<Val> vectors);

/// Each element of the vectors as an `f32`.
Vals toFloats(llvm::ArrayRef<Val> vectors);
/// Rounds to nearest even. `f8E4M3FN` saturates.
Vals toVectors(llvm::ArrayRef<Val> floats, mlir::Type element);

inline Vals readFloats(KernelBuilder &k, const Val &address, mlir::Type element, int count) {
  return toFloats(readVectors(k, address, element, count));
}
inline void writeFloats(KernelBuilder &k, const Val &address, mlir::Type element,
                        llvm::ArrayRef<Val> floats) {
  writeVectors(k, address, toVectors(floats, element));
}

} // namespace lanewise
