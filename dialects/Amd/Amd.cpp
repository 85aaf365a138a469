#include "dialects/Amd/Amd.h"

#include "dialects/Amd/Dialect.cpp.inc"
#include "dialects/Amd/Enums.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Amd/Ops.cpp.inc"

void lanewise::amd::AmdDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/Amd/Ops.cpp.inc"
      >();
}
