#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/AttentionBackward/Spec.h"

#define GET_OP_CLASSES
#include "templates/AttentionBackward/Op.h.inc"
