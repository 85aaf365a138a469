#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/Ptx/Dialect.h.inc"
#include "dialects/Ptx/Enums.h.inc"
#define GET_OP_CLASSES
#include "dialects/Ptx/Ops.h.inc"
