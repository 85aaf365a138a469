#include "templates/Kit/Mods/AuxTensor.h"

#include "dialects/Lw/Masks.h"
#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Signature/Signature.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Whether a value of a mod depends on q, kv or the score.
bool variesInTile(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (Operation *op = sources[next].getDefiningOp())
      sources.insert_range(op->getOperands());
    else if (llvm::is_contained<unsigned>({lw::Q, lw::Kv, lw::Score},
                                          cast<BlockArgument>(sources[next]).getArgNumber()))
      return true;
  }
  return false;
}

} // namespace

AuxTensor::AuxTensor(lw::AuxLoadOp load)
    : load(load), aux(SymbolTable::lookupNearestSymbolFrom<lw::AuxOp>(load, load.getTensorAttr())) {
}

Type AuxTensor::storage() const {
  const Type element = aux.getElement();
  if (!element.isInteger() && !element.isF64())
    return element;
  return IntegerType::get(element.getContext(), 8 * tile::bytesOf(element));
}

Val AuxTensor::widen(const Val &stored) const {
  if (aux.getElement().isInteger(1))
    return (stored != 0).to(load.getType());
  if (aux.getElement().isF64())
    return stored.as(load.getType());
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

Val AuxTensor::clamped(KernelBuilder &k, size_t axis, const Val &index) const {
  const auto nonNegative = load.getNonNegative();
  const Val extent = k.argument(size(axis), index.type());
  const Val wrapped = nonNegative && (*nonNegative)[axis]
                          ? index
                          : max(select(index < 0, index + extent, index), 0);
  return min(wrapped, extent - 1).i32();
}

Val AuxTensor::address(KernelBuilder &k, const Vals &indices) const {
  Val address = k.wideArgument(aux.getSymName().str() + ".address");
  for (auto [axis, index] : llvm::enumerate(indices)) {
    const Val step = k.wideArgument(stride(axis)) * tile::bytesOf(storage());
    address = address + clamped(k, axis, index).u64() * step;
  }
  return address;
}

Val AuxTensor::place(KernelBuilder &k, const Vals &indices) const {
  Val place = k.i64(0);
  for (auto [axis, index] : llvm::enumerate(indices))
    place = place * k.wideArgument(size(axis)) + clamped(k, axis, index).u64();
  return place;
}

bool AuxTensor::isTransposed() const { return load->getParentOp()->hasAttr(lw::transposedAttr); }

Access AuxTensor::run(KernelBuilder &k, const Vals &indices) const {
  const Val last = indices.back();
  return {address(k, indices), k.flag(true),
          last >= k.argument(size(indices.size() - 1), last.type())};
}

Condition AuxTensor::isAligned(int elements) const {
  const size_t last = aux.getShape().size() - 1;
  const int bytes = elements * tile::bytesOf(storage());
  Condition holds = Count::address(aux.getSymName().str()).isMultipleOf(bytes) &&
                    Count(size(last)).isMultipleOf(elements);
  for (size_t axis = 0; axis < last; ++axis)
    holds = holds && Count(stride(axis)).isMultipleOf(elements);
  return holds;
}

std::optional<size_t> AuxTensor::tmaRowAxis() const {
  constexpr size_t mostAxes = 5;
  const OperandRange indices = load.getIndices();
  if (indices.size() > mostAxes || !isName(indices.back(), isTransposed() ? lw::Q : lw::Kv))
    return std::nullopt;
  std::optional<size_t> found;
  for (auto [axis, index] : llvm::enumerate(indices.drop_back())) {
    if (!found && isName(index, isTransposed() ? lw::Kv : lw::Q))
      found = axis;
    else if (variesInTile(index))
      return std::nullopt;
  }
  return found;
}

Condition AuxTensor::suitsTma(const Formula &queries, const Formula &keys) const {
  const int bytes = tile::bytesOf(storage());
  const size_t last = aux.getShape().size() - 1;
  const Count rows(size(tmaRowAxis().value_or(0)));
  Condition holds = isAligned(tile::Swizzle::chunkBytes / bytes) &&
                    Count(size(last)) >= Count(keys) && (rows == 1 || rows >= Count(queries));
  for (size_t axis = 0; axis < last; ++axis)
    holds = holds && Count(stride(axis)) >= 0 && Count(stride(axis)) < (int64_t{1} << 40) / bytes;
  return holds;
}

void AuxTensor::tmaLoad(KernelBuilder &k, const Ring &ring, const Val &buffer, const Vals &indices,
                        const Formula &queries) const {
  const int bytes = tile::bytesOf(storage());
  const int rows = tile::shapeOf(buffer.type()).row;
  const size_t last = indices.size() - 1, rowAxis = tmaRowAxis().value_or(0);
  // A lone row stands for every query's.
  TensorMap map{.dtype = dtypeOf(storage()),
                .address = aux.getSymName().str() + ".address",
                .sizes = {size(last), queries},
                .byteStrides = {llvm::formatv("({0} > 1 ? {1} * {2} : 0)", size(rowAxis),
                                              stride(rowAxis), bytes)},
                .box = {std::to_string(tile::Swizzle::panelBytes / bytes), std::to_string(rows)}};
  Vals corner = {indices[last].i32(), indices[rowAxis].i32()};
  for (size_t axis = 0; axis < last; ++axis)
    if (axis != rowAxis) {
      map.sizes.push_back(size(axis));
      map.byteStrides.push_back(llvm::formatv("{0} * {1}", stride(axis), bytes));
      map.box.emplace_back("1");
      corner.push_back(clamped(k, axis, indices[axis]));
    }
  ring.tmaLoad(k.tensorMap(map), corner, buffer, k.i32(rows));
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

SmallVector<lw::AuxLoadOp> auxLoadsOf(lw::Attends op) {
  auto loads = llvm::to_vector(op.getMask().getOps<lw::AuxLoadOp>());
  llvm::append_range(loads, op.getScore().getOps<lw::AuxLoadOp>());
  return loads;
}

} // namespace lanewise
