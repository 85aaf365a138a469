#include "tools/reference/Element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace lanewise::reference {
namespace {

struct Format {
  int exponentBits, fractionBits;
  bool hasInfinity = true; ///< e4m3 has none: its only special value is a NaN of all ones.

  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  uint32_t signBit() const { return 1U << (exponentBits + fractionBits); }
  uint32_t nan() const { return signBit() - 1; }
  uint32_t overflow() const { return hasInfinity ? nan() >> fractionBits << fractionBits : nan(); }
};

Format formatOf(DType type) {
  switch (type) {
  case DType::F8E4M3:
    return {4, 3, false};
  case DType::F16:
    return {5, 10};
  case DType::BF16:
    return {8, 7};
  default:
    return {8, 23};
  }
}

double powerOfTwo(int exponent) { return std::bit_cast<double>(uint64_t(exponent + 1023) << 52); }

double decode(Format format, uint32_t bits) {
  uint32_t magnitude = bits & format.nan();
  double sign = magnitude == bits ? 1 : -1;
  if (magnitude >= format.overflow())
    return format.hasInfinity && magnitude == format.overflow() ? sign * INFINITY : std::nan("");
  int exponent = std::max(int(magnitude >> format.fractionBits), 1);
  uint32_t significand = magnitude - (uint32_t(exponent - 1) << format.fractionBits);
  return sign * significand * powerOfTwo(exponent - format.bias() - format.fractionBits);
}

uint32_t encode(Format format, double value) {
  if (std::isnan(value))
    return format.nan();
  uint32_t sign = std::signbit(value) ? format.signBit() : 0;
  double magnitude = std::min(std::abs(value), 0x1p129);
  int exponent = std::max(int(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, 1 - format.bias());
  // Adding 2^52 leaves no fraction, so the sum rounds to nearest even.
  auto significand =
      uint64_t(magnitude * powerOfTwo(format.fractionBits - exponent) + 0x1p52 - 0x1p52);
  uint64_t bits = (uint64_t(exponent + format.bias() - 1) << format.fractionBits) + significand;
  return sign | uint32_t(std::min<uint64_t>(bits, format.overflow()));
}

template <class T> T read(const std::byte *element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T> void write(std::byte *element, T value) {
  std::memcpy(element, &value, sizeof value);
}

} // namespace

double loadReal(DType type, const std::byte *element) {
  switch (type) {
  case DType::F64:
    return read<double>(element);
  case DType::F32:
    return read<float>(element);
  case DType::F16:
  case DType::BF16:
    return decode(formatOf(type), read<uint16_t>(element));
  case DType::F8E4M3:
    return decode(formatOf(type), read<uint8_t>(element));
  default:
    return double(loadInteger(type, element));
  }
}

int64_t loadInteger(DType type, const std::byte *element) {
  switch (type) {
  case DType::Bool:
    return read<uint8_t>(element) != 0 ? 1 : 0;
  case DType::U8:
    return read<uint8_t>(element);
  case DType::I8:
    return int64_t{read<int8_t>(element)};
  case DType::I16:
    return read<int16_t>(element);
  case DType::I32:
    return read<int32_t>(element);
  default:
    return read<int64_t>(element);
  }
}

void storeReal(DType type, std::byte *element, double value) {
  switch (type) {
  case DType::F64:
    return write(element, value);
  case DType::F32:
    return write(element, float(value));
  case DType::F16:
  case DType::BF16:
    return write(element, uint16_t(encode(formatOf(type), value)));
  case DType::F8E4M3:
    return write(element, uint8_t(encode(formatOf(type), value)));
  case DType::I64:
    return write(element, int64_t(value));
  case DType::I32:
    return write(element, int32_t(value));
  case DType::I16:
    return write(element, int16_t(value));
  default:
    return write(element, uint8_t(int(value)));
  }
}

double roundToPrecision(DType type, double value) {
  if (!std::isfinite(value))
    return value;
  int dropped = 52 - formatOf(type).fractionBits;
  auto bits = std::bit_cast<uint64_t>(value);
  bits += (uint64_t(1) << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return std::bit_cast<double>(bits >> dropped << dropped);
}

double roundTo(DType type, double value) {
  return decode(formatOf(type), encode(formatOf(type), value));
}

double epsilonOf(DType type) { return powerOfTwo(-formatOf(type).fractionBits); }

double tinyOf(DType type) { return decode(formatOf(type), 1); }

} // namespace lanewise::reference
