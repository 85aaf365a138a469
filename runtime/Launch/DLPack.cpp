#include "runtime/Launch/DLPack.h"

#include <array>

namespace lanewise {
namespace {

/// DLPack 0.6 has no names for these.
constexpr uint8_t boolCode = 6, e4m3Code = 10;

/// In the order of DType.
constexpr std::array<DLDataType, 11> table = {{{boolCode, 8, 1},
                                               {kDLUInt, 8, 1},
                                               {kDLInt, 8, 1},
                                               {kDLInt, 16, 1},
                                               {kDLInt, 32, 1},
                                               {kDLInt, 64, 1},
                                               {e4m3Code, 8, 1},
                                               {kDLFloat, 16, 1},
                                               {kDLBfloat, 16, 1},
                                               {kDLFloat, 32, 1},
                                               {kDLFloat, 64, 1}}};

} // namespace

DLDataType toDLPack(DType type) { return table.at(static_cast<size_t>(type)); }

std::optional<DType> fromDLPack(DLDataType type) {
  for (size_t i = 0; i < table.size(); ++i)
    if (table[i].code == type.code && table[i].bits == type.bits && type.lanes == 1)
      return static_cast<DType>(i);
  return std::nullopt;
}

} // namespace lanewise
