#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/Amd/Dialect.h.inc"
#include "dialects/Amd/Enums.h.inc"
#define GET_OP_CLASSES
#include "dialects/Amd/Ops.h.inc"
