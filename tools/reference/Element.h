// Single elements of any dtype, as doubles and 64-bit integers.
#pragma once

#include "runtime/Artifact/DType.h"

#include <cstddef>
#include <cstdint>

namespace lanewise::reference {

double loadReal(DType type, const std::byte *element);

/// Of an integer or boolean type.
int64_t loadInteger(DType type, const std::byte *element);

/// Rounds to nearest even. An integer type takes a value that it can hold.
void storeReal(DType type, std::byte *element, double value);

// The rest take a float type of at most 32 bits.

/// Rounds to a float type's significant bits, as if its exponent had no limits.
double roundToPrecision(DType type, double value);

/// Rounds as a store to a float type does.
double roundTo(DType type, double value);

/// The gap between 1 and the next number of a float type.
double epsilonOf(DType type);

/// The least positive number of a float type.
double tinyOf(DType type);

} // namespace lanewise::reference
