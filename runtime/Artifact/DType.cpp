#include "runtime/Artifact/DType.h"

#include <array>

namespace lanewise {
namespace {

struct Facts {
  std::string_view name;
  int bytes;
};

/// In the order of DType.
constexpr std::array<Facts, 11> table = {{{"bool", 1},
                                          {"u8", 1},
                                          {"i8", 1},
                                          {"i16", 2},
                                          {"i32", 4},
                                          {"i64", 8},
                                          {"e4m3", 1},
                                          {"f16", 2},
                                          {"bf16", 2},
                                          {"f32", 4},
                                          {"f64", 8}}};

} // namespace

std::string_view nameOf(DType type) { return table.at(static_cast<size_t>(type)).name; }

std::optional<DType> parseDType(std::string_view name) {
  if (name == "fp16")
    return DType::F16;
  if (name == "fp32")
    return DType::F32;
  for (size_t i = 0; i < table.size(); ++i)
    if (table[i].name == name)
      return static_cast<DType>(i);
  return std::nullopt;
}

int bytesOf(DType type) { return table.at(static_cast<size_t>(type)).bytes; }

bool isFloat(DType type) { return type >= DType::F8E4M3; }

} // namespace lanewise
