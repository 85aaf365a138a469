#pragma once

#include "tools/reference/Check.h"
#include "tools/reference/Survey.h"

namespace lanewise::reference {

/// The keys of the row's list that the built-in masks keep, in its order and with its repeats.
Dims listedKeys(const Call &call, const Row &row);

/// Packed output rows that belong to no sequence must still be 0xFF bytes.
CheckReport check(const Call &call, const CheckOptions &options = {});

} // namespace lanewise::reference
