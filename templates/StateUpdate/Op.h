#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/StateUpdate/Spec.h"

#include "templates/StateUpdate/Enums.h.inc"
#define GET_OP_CLASSES
#include "templates/StateUpdate/Op.h.inc"
