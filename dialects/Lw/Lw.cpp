#include "dialects/Lw/Lw.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/Lw/Dialect.cpp.inc"
#include "dialects/Lw/Enums.cpp.inc"
#include "dialects/Lw/Interfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Lw/Attrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Lw/Ops.cpp.inc"

using namespace mlir;

namespace lanewise::lw {

void LwDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/Lw/Attrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/Lw/Ops.cpp.inc"
      >();
}

Attribute ExtentAttr::parse(AsmParser &parser, Type) {
  int64_t value = 1;
  if (parser.parseLess())
    return {};
  const bool exact = failed(parser.parseOptionalQuestion());
  if ((exact || succeeded(parser.parseOptionalStar())) && parser.parseInteger(value))
    return {};
  if (parser.parseGreater())
    return {};
  return get(parser.getContext(), value, exact);
}

void ExtentAttr::print(AsmPrinter &printer) const {
  if (getExact())
    printer << '<' << getValue() << '>';
  else if (getValue() == 1)
    printer << "<?>";
  else
    printer << "<?*" << getValue() << '>';
}

} // namespace lanewise::lw
