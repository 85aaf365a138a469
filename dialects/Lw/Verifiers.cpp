// A .mlir file is a user's input, so these checks are as strict as those of a JSON spec.
#include "dialects/Lw/Verifiers.h"

#include "dialects/Lw/Masks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace lanewise::lw {
namespace {

bool isStorageFloat(Type type) { return type.isF16() || type.isBF16() || type.isF32(); }

bool isStorageInteger(Type type) {
  return type.isUnsignedInteger(8) ||
         (type.isSignlessInteger() &&
          llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth()));
}

bool isWideInteger(Type type) { return type.isSignlessInteger(32) || type.isSignlessInteger(64); }

/// Those of the first op in `block` that has any.
const OpMods &modsIn(Block *block) {
  static constexpr OpMods none;
  if (block)
    for (Launched op : block->getOps<Launched>())
      if (const OpMods *mods = op.getMods())
        return *mods;
  return none;
}

template <typename Op> LogicalResult verifyDeclaration(Op op, int most) {
  if (const auto fault = faultOfName(op.getSymName(), modsIn(op->getBlock())))
    return op.emitOpError("name ") << op.getSymNameAttr() << " " << *fault;
  if (!op->getBlock())
    return success();
  const auto declared = op->getBlock()->template getOps<Op>();
  if (std::distance(declared.begin(), declared.end()) > most)
    return op.emitOpError("is one of too many; the limit is ") << most;
  return success();
}

LogicalResult verifyExtent(AuxOp op, ExtentAttr extent, StringRef what, int64_t least,
                           int64_t most) {
  least = extent.getExact() ? least : 1;
  if (extent.getValue() < least || extent.getValue() > most)
    return op.emitOpError() << (extent.getExact() ? "" : "the factor of ") << what
                            << " must be from " << least << " to " << most << ", but is "
                            << extent.getValue();
  return success();
}

LogicalResult verifyShape(AuxOp op) {
  const size_t rank = op.getShape().size();
  if (rank < 1 || rank > maxAuxRank)
    return op.emitOpError("rank must be from 1 to ") << maxAuxRank << ", but is " << rank;
  int64_t room = maxElements;
  for (const ExtentAttr size : op.getShape().getAsRange<ExtentAttr>()) {
    if (failed(verifyExtent(op, size, "a size", 1, maxExtent)))
      return failure();
    room /= size.getValue();
  }
  if (room == 0)
    return op.emitOpError("has more than ") << maxElements << " elements";
  return success();
}

LogicalResult verifyStrides(AuxOp op) {
  const ArrayAttr strides = op.getStridesAttr();
  if (!strides)
    return success();
  if (strides.size() != op.getShape().size())
    return op.emitOpError("has rank ")
           << op.getShape().size() << ", but the number of strides is " << strides.size();
  for (const ExtentAttr stride : strides.getAsRange<ExtentAttr>())
    if (failed(verifyExtent(op, stride, "a stride", 0, maxElements)))
      return failure();
  return success();
}

bool isAllowedInMod(Operation &op) {
  return isa_and_present<arith::ArithDialect>(op.getDialect()) ||
         isa<AuxLoadOp, ScalarLoadOp, LaunchValueOp, AssumeNarrowOp, FloorDivOp, ModOp, YieldOp,
             math::AbsFOp, math::AbsIOp, math::CeilOp, math::CosOp, math::Exp2Op, math::ExpOp,
             math::FloorOp, math::Log2Op, math::LogOp, math::PowFOp, math::RsqrtOp, math::SinOp,
             math::SqrtOp, math::TanhOp>(op);
}

template <typename Fallback>
LogicalResult verifyScalarOf(Operation *op, StringRef key, FlatSymbolRefAttr name, StringRef type) {
  auto scalar = SymbolTable::lookupNearestSymbolFrom<ScalarOp>(op->getParentOp(), name);
  if (scalar && isa<Fallback>(scalar.getFallback()))
    return success();
  return op->emitOpError(key) << " is " << name << ", which no " << type << " lw.scalar declares";
}

} // namespace

LogicalResult verifyMod(Region &region, StringRef name, TypeRange arguments, TypeRange yields) {
  if (region.empty())
    return success();
  Operation *owner = region.getParentOp();
  Block &block = region.front();
  if (block.getNumArguments() != arguments.size())
    return owner->emitOpError() << name << " region must take " << arguments.size()
                                << " arguments, but takes " << block.getNumArguments();
  for (const auto [index, type, wanted] : llvm::enumerate(block.getArgumentTypes(), arguments))
    if (type != wanted)
      return owner->emitOpError("argument ")
             << index << " of a " << name << " region must be " << wanted << ", but is " << type;
  for (Operation &op : block) {
    if (!isAllowedInMod(op) || op.getNumResults() > 1)
      return op.emitOpError("is not allowed in a mod");
    for (const Type type : op.getResultTypes())
      if (!type.isSignlessInteger(1) && !isWideInteger(type) &&
          !isa<Float32Type, Float64Type>(type))
        return op.emitOpError("gives ")
               << type << ", but a mod holds only i1, i32, i64, f32 and f64";
  }
  // The only terminator allowed above is a yield, and a block is known to end with one.
  Operation *yield = block.getTerminator();
  if (TypeRange(yield->getOperandTypes()) != yields)
    return yield->emitOpError("in a ") << name << " region must give (" << yields
                                       << "), but gives (" << yield->getOperandTypes() << ")";
  return success();
}

LogicalResult verifyHeadDim(Operation *op, StringRef name, IntegerAttr dim) {
  if (!isHeadDim(dim.getInt()))
    return op->emitOpError(name) << " must be " << StringRef(headDimRule) << ", but is "
                                 << dim.getInt();
  return success();
}

LogicalResult verifyFloat(Operation *op, StringRef name, Type type) {
  if (!isStorageFloat(type))
    return op->emitOpError(name) << " must be f16, bf16 or f32, but is " << type;
  return success();
}

LogicalResult verifyCount(Operation *op, StringRef name, IntegerAttr count, int most) {
  if (count && (count.getInt() < 1 || count.getInt() > most))
    return op->emitOpError(name) << " must be from 1 to " << most << ", but is " << count.getInt();
  return success();
}

LogicalResult verifyScale(Operation *op, Attribute scale) {
  if (const auto name = dyn_cast<FlatSymbolRefAttr>(scale))
    return verifyScalarOf<FloatAttr>(op, "scale", name, "f32");
  if (!std::isfinite(static_cast<float>(cast<FloatAttr>(scale).getValueAsDouble())))
    return op->emitOpError("scale must be finite in float32");
  return success();
}

LogicalResult verifyWindowSide(Operation *op, StringRef key, Attribute side) {
  if (const auto name = dyn_cast_or_null<FlatSymbolRefAttr>(side))
    return verifyScalarOf<IntegerAttr>(op, key, name, "i64");
  if (const auto stated = cast_or_null<IntegerAttr>(side);
      stated && stated.getValue().ugt(maxExtent))
    return op->emitOpError(key) << " must be from 0 to " << maxExtent << ", but is "
                                << stated.getInt();
  return success();
}

LogicalResult verifyLaunched(Operation *op) {
  // Else a misspelt optional attribute would be dropped in silence. Those that passes add start
  // with the dialect's name.
  for (const NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return op->emitOpError("has no attribute ") << attribute.getName();
  return success();
}

LogicalResult verifyLearnt(Backward op) {
  for (const FlatSymbolRefAttr name : op.getLearnt().getAsRange<FlatSymbolRefAttr>()) {
    auto aux = SymbolTable::lookupNearestSymbolFrom<AuxOp>(op->getParentOp(), name);
    if (!aux || !isa<FloatType>(aux.getElement()) || llvm::count(op.getLearnt(), name) > 1)
      return op.emitOpError("learns ") << name << ", which must be an lw.aux of floats, named once";
    if (SymbolTable::lookupSymbolIn(aux->getParentOp(), "d_" + name.getValue().str()))
      return op.emitOpError("learns ") << name << ", but its gradient's name is taken";
  }
  return success();
}

LogicalResult verifyDropout(Operation *op, Attribute rate) {
  if (const auto name = dyn_cast_or_null<FlatSymbolRefAttr>(rate))
    return verifyScalarOf<FloatAttr>(op, "dropout", name, "f32");
  if (const auto stated = cast_or_null<FloatAttr>(rate);
      stated && !(stated.getValueAsDouble() >= 0 && stated.getValueAsDouble() <= 1))
    return op->emitOpError("dropout must be from 0 to 1");
  return success();
}

static LogicalResult verifyBounds(Attends op) {
  Region &bounds = op.getBounds();
  Builder builder(op.getContext());
  SmallVector<Type> intervals(boundsArguments, builder.getI64Type());
  SmallVector<Type> answers(boundsResults, builder.getI1Type());
  if (!bounds.empty() && op->hasAttr(probesAttr)) {
    // No template reads these before `-lw-mask-bounds` has written them anew.
    const auto addProbes = [](SmallVector<Type> &types, TypeRange all) {
      llvm::append_range(types, all.drop_front(std::min(types.size(), all.size())));
    };
    addProbes(intervals, bounds.getArgumentTypes());
    addProbes(answers, bounds.front().getTerminator()->getOperandTypes());
  }
  return verifyMod(bounds, "bounds", intervals, answers);
}

LogicalResult verifyMods(Operation *op) {
  const OpMods *mods = cast<Launched>(op).getMods();
  if (!mods)
    return success();
  Builder b(op->getContext());
  for (const auto &[form, region] : llvm::zip_first(mods->forms, op->getRegions())) {
    SmallVector<Type> arguments(mods->axes.size(), b.getI64Type());
    arguments.append(form.floats.size(), b.getF32Type());
    SmallVector<Type> yields = {form.isMask ? Type(b.getI1Type()) : b.getF32Type()};
    if (!form.isMask && !region.empty() && op->hasAttr(differentiatedAttr))
      yields.resize(
          std::max<size_t>(1 + form.floats.size(), region.front().back().getNumOperands()),
          b.getF32Type());
    if (failed(verifyMod(region, form.region, arguments, yields)))
      return failure();
  }
  return success(!isa<Attends>(op) || succeeded(verifyBounds(cast<Attends>(op))));
}

LogicalResult AuxOp::verify() {
  if (failed(verifyDeclaration(*this, maxAuxTensors)))
    return failure();
  const Type element = getElement();
  if (!element.isSignlessInteger(1) && !isStorageInteger(element) && !isStorageFloat(element) &&
      !element.isF64())
    return emitOpError("element must be i1, ui8, i8, i16, i32, i64, f16, bf16, f32 or f64, but is ")
           << element;
  return success(succeeded(verifyShape(*this)) && succeeded(verifyStrides(*this)) &&
                 succeeded(verifyExtent(*this, getOffset(), "the offset", 0, maxElements)));
}

LogicalResult ScalarOp::verify() {
  if (const auto real = dyn_cast<FloatAttr>(getFallback());
      real && !std::isfinite(static_cast<float>(real.getValueAsDouble())))
    return emitOpError("default must be finite");
  return verifyDeclaration(*this, maxScalars);
}

LogicalResult AuxLoadOp::verify() {
  if (const auto width = getWidth(); width && !llvm::isPowerOf2_32(*width))
    return emitOpError("width must be a power of two, but is ") << getWidthAttr().getInt();
  if (getKind() == LoadKind::Contiguous && !getWidth())
    return emitOpError("is contiguous, so it needs a width");
  if (const auto flags = getNonNegative(); flags && flags->size() != getIndices().size())
    return emitOpError("needs one non_negative flag an index");
  const OpMods &mods = modsIn((*this)->getParentOp()->getBlock());
  if (const ArrayAttr varies = getVariesAttr())
    for (const StringAttr name : varies.getAsRange<StringAttr>())
      if (!isAmong(name.getValue(), mods.names))
        return emitOpError("varies with ") << name << ", which is not a name of a mod";
  return success();
}

LogicalResult AuxLoadOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto aux = symbolTable.lookupNearestSymbolFrom<AuxOp>(*this, getTensorAttr());
  if (!aux)
    return emitOpError("reads ") << getTensorAttr() << ", which no lw.aux declares";
  if (getIndices().size() != aux.getShape().size())
    return emitOpError("reads ") << getTensorAttr() << " of rank " << aux.getShape().size()
                                 << ", but the number of indices is " << getIndices().size();
  const Type element = aux.getElement();
  const auto require = [&](bool holds, StringRef wanted) -> LogicalResult {
    if (holds)
      return success();
    return emitOpError("of an ") << element << " element must give " << wanted << ", but gives "
                                 << getType();
  };
  if (isStorageFloat(element))
    return require(getType().isF32(), "f32");
  if (element.isF64())
    return require(getType().isF64(), "f64");
  if (element.isInteger(64))
    return require(getType().isInteger(64), "i64");
  if (isStorageInteger(element))
    return require(isWideInteger(getType()), "i32 or i64");
  return require(getType().isInteger(1), "i1");
}

LogicalResult ScalarLoadOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto scalar = symbolTable.lookupNearestSymbolFrom<ScalarOp>(*this, getScalarAttr());
  if (!scalar)
    return emitOpError("reads ") << getScalarAttr() << ", which no lw.scalar declares";
  const Type declared = cast<TypedAttr>(scalar.getFallback()).getType();
  if (isa<FloatType>(getType()) != isa<FloatType>(declared))
    return emitOpError("gives ") << getType() << ", but " << getScalarAttr() << " is " << declared;
  return success();
}

LogicalResult YieldOp::verify() {
  if (!isa_and_present<Launched>((*this)->getParentOp()))
    return emitOpError("must end a mod");
  return success();
}

} // namespace lanewise::lw
