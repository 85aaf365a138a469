#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Attention/Spec.h"

#define GET_OP_CLASSES
#include "templates/Attention/Op.h.inc"
