#include "templates/Mods/AuxTensor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

AuxTensor::AuxTensor(lw::AuxLoadOp load)
    : load(load), aux(SymbolTable::lookupNearestSymbolFrom<lw::AuxOp>(load, load.getTensorAttr())) {
}

Type AuxTensor::storage() const {
  const Type element = aux.getElement();
  if (!element.isInteger())
    return element;
  return IntegerType::get(element.getContext(), 8 * tile::bytesOf(element));
}

Val AuxTensor::widen(const Val &stored) const {
  if (aux.getElement().isInteger(1))
    return (stored != 0).to(load.getType());
  if (aux.getElement().isUnsignedInteger())
    return stored.emitter().fold<arith::ExtUIOp>(load.getType(), stored);
  return stored.to(load.getType());
}

Formula AuxTensor::size(size_t axis) const {
  auto extent = cast<lw::ExtentAttr>(aux.getShape()[axis]);
  if (extent.getExact())
    return std::to_string(extent.getValue());
  return llvm::formatv("{0}.size[{1}]", aux.getSymName(), axis);
}

Formula AuxTensor::stride(size_t axis) const {
  if (const auto strides = aux.getStrides()) {
    if (auto extent = cast<lw::ExtentAttr>((*strides)[axis]); extent.getExact())
      return std::to_string(extent.getValue());
  } else if (axis + 1 == aux.getShape().size()) {
    return "1";
  }
  return llvm::formatv("{0}.stride[{1}]", aux.getSymName(), axis);
}

Val AuxTensor::address(KernelBuilder &k, const Vals &indices) const {
  const auto nonNegative = load.getNonNegative();
  Val address = k.wideArgument(aux.getSymName().str() + ".address");
  for (auto [axis, given] : llvm::enumerate(indices)) {
    const Val extent = k.argument(size(axis), given.type());
    Val index = given;
    if (!nonNegative || !(*nonNegative)[axis])
      index = max(select(index < 0, index + extent, index), 0);
    const Val step = k.wideArgument(stride(axis)) * tile::bytesOf(storage());
    address = address + min(index, extent - 1).i32().u64() * step;
  }
  return address;
}

Access AuxTensor::run(KernelBuilder &k, const Vals &indices) const {
  const Val last = indices.back();
  return {address(k, indices), k.flag(true),
          last >= k.argument(size(indices.size() - 1), last.type())};
}

Formula AuxTensor::isAligned(int elements) const {
  const size_t last = aux.getShape().size() - 1;
  Formula holds = llvm::formatv("{0}.address % {1} == 0 && {2} % {3} == 0", aux.getSymName(),
                                elements * tile::bytesOf(storage()), size(last), elements);
  for (size_t axis = 0; axis < last; ++axis)
    holds += llvm::formatv(" && {0} % {1} == 0", stride(axis), elements);
  return holds;
}

bool variesWith(lw::AuxLoadOp load, StringRef name) {
  const auto varies = load.getVaries();
  return !varies || llvm::is_contained(varies->getAsValueRange<StringAttr>(), name);
}

int stagedRun(lw::AuxLoadOp load, bool guarded) {
  constexpr int narrowestCopy = 4;
  constexpr int widestCopy = 16;
  if (!variesWith(load, "q"))
    return 0; // Such a load is made once for each column, which moves fewer bytes than a tile.

  int width = 0;
  if (load.getKind() == lw::LoadKind::Contiguous)
    width = static_cast<int>(load.getWidth().value_or(0));
  else if (auto aligned = load->getAttrOfType<IntegerAttr>("lw.aligned_width"); aligned && guarded)
    width = static_cast<int>(aligned.getInt());
  const int bytes = tile::bytesOf(AuxTensor(load).storage());
  return width * bytes < narrowestCopy ? 0 : std::min(width, widestCopy / bytes);
}

SmallVector<lw::AuxLoadOp> auxLoadsOf(lw::AttentionOp op) {
  auto loads = llvm::to_vector(op.getMask().getOps<lw::AuxLoadOp>());
  llvm::append_range(loads, op.getScore().getOps<lw::AuxLoadOp>());
  return loads;
}

} // namespace lanewise
