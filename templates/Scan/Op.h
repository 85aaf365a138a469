#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Scan/Spec.h"

#include "templates/Scan/Enums.h.inc"
#define GET_OP_CLASSES
#include "templates/Scan/Op.h.inc"
