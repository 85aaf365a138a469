#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace lanewise {

using Digest = std::array<uint8_t, 32>;

/// SHA-256, as in FIPS 180-4.
Digest sha256(std::string_view bytes);

/// 64 lower-case digits.
std::string toHex(const Digest &digest);

} // namespace lanewise
