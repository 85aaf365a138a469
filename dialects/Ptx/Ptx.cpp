#include "dialects/Ptx/Ptx.h"

#include "dialects/Ptx/Dialect.cpp.inc"
#include "dialects/Ptx/Enums.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Ptx/Ops.cpp.inc"

void lanewise::ptx::PtxDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/Ptx/Ops.cpp.inc"
      >();
}
