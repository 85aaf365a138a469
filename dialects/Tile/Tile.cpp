#include "dialects/Tile/Tile.h"

#include "dialects/Tile/Launch.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/Tile/Dialect.cpp.inc"
#include "dialects/Tile/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/Attrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Tile/Types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Tile/Ops.cpp.inc"

using namespace mlir;

namespace lanewise::tile {
namespace {

ParseResult parseModes(AsmParser &parser, StringRef name, std::vector<Mode> &modes) {
  auto parseMode = [&]() -> ParseResult {
    Mode mode{1, Axis::Row, 0};
    if (parser.parseInteger(mode.size) || parser.parseColon())
      return failure();
    if (succeeded(parser.parseOptionalKeyword("col")))
      mode.axis = Axis::Col;
    else if (parser.parseKeyword("row"))
      return failure();
    if (parser.parseInteger(mode.stride))
      return failure();
    if (mode.size < 1 || mode.stride < 0)
      return parser.emitError(parser.getNameLoc(), "a mode needs size >= 1 and stride >= 0");
    modes.push_back(mode);
    return success();
  };
  return failure(parser.parseKeyword(name) || parser.parseEqual() ||
                 parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseMode));
}

void printModes(AsmPrinter &printer, StringRef name, const std::vector<Mode> &modes) {
  printer << name << " = [";
  llvm::interleaveComma(modes, printer, [&](const Mode &mode) {
    printer << mode.size << (mode.axis == Axis::Row ? ": row " : ": col ") << mode.stride;
  });
  printer << ']';
}

/// Prints each layout once, at the top of the file.
struct LayoutAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attr, raw_ostream &os) const override {
    if (!isa<LayoutAttr>(attr))
      return AliasResult::NoAlias;
    os << "layout";
    return AliasResult::FinalAlias;
  }
};

} // namespace

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/Tile/Attrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/Tile/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/Tile/Ops.cpp.inc"
      >();
  addInterfaces<LayoutAliases>();
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  Layout layout;
  if (parser.parseLess() || parseModes(parser, "threads", layout.threads) || parser.parseComma() ||
      parseModes(parser, "values", layout.values) || parser.parseGreater())
    return {};
  return get(parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printModes(printer, "threads", getLayout().threads);
  printer << ", ";
  printModes(printer, "values", getLayout().values);
  printer << '>';
}

int MatmulOp::depth() {
  const Coord lhs = shapeOf(getLhs().getType());
  return getLhsTransposed() ? lhs.row : lhs.col;
}

Coord shapeOf(Type type) {
  if (auto buffer = dyn_cast<BufferType>(type))
    return {static_cast<int>(buffer.getRows()), static_cast<int>(buffer.getCols())};
  auto tile = cast<RankedTensorType>(type);
  return {static_cast<int>(tile.getDimSize(0)), static_cast<int>(tile.getDimSize(1))};
}

Type elementOf(Type type) {
  if (auto buffer = dyn_cast<BufferType>(type))
    return buffer.getElement();
  return cast<RankedTensorType>(type).getElementType();
}

LayoutAttr encodingOf(Type type) {
  return dyn_cast_if_present<LayoutAttr>(cast<RankedTensorType>(type).getEncoding());
}

int threadsAt(Operation *op) {
  for (; !isa<func::FuncOp>(op); op = op->getParentOp())
    if (auto roles = dyn_cast<RolesOp>(op->getParentOp()))
      return roles.getThreads()[op->getParentRegion()->getRegionNumber()];
  return static_cast<int>(op->getAttrOfType<IntegerAttr>(launch::threads).getInt());
}

} // namespace lanewise::tile
