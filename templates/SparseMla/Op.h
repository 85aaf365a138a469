#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/SparseMla/Spec.h"

#include "templates/SparseMla/Enums.h.inc"
#define GET_OP_CLASSES
#include "templates/SparseMla/Op.h.inc"
