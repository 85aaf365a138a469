#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Conv/Spec.h"

#define GET_OP_CLASSES
#include "templates/Conv/Op.h.inc"
