#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Append/Spec.h"

#define GET_OP_CLASSES
#include "templates/Append/Op.h.inc"
