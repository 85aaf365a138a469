#pragma once

#include <optional>
#include <string_view>

namespace lanewise {

enum class DType { Bool, U8, I8, I16, I32, I64, F8E4M3, F16, BF16, F32, F64 };

/// The spelling in specs and errors: "bool", "i32", "e4m3", "bf16" and so on.
std::string_view nameOf(DType type);
std::optional<DType> parseDType(std::string_view name);
int bytesOf(DType type);
bool isFloat(DType type);

} // namespace lanewise
