// Each fuzzer gives a reader any bytes. The reader may throw Error, and may fail in no other way.
#pragma once

#include "runtime/Error.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace lanewise::fuzz {

inline std::string_view textOf(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

inline void require(bool holds, const char *claim) {
  if (holds)
    return;
  std::fprintf(stderr, "it is false that %s\n", claim);
  std::abort();
}

/// Whether `read` returned. If not, it must have blamed its input.
template <typename Read> bool accepts(const Read &read) {
  try {
    read();
    return true;
  } catch (const Error &error) {
    require(error.kind == Error::Kind::BadInput, "the error is bad input");
    return false;
  }
}

} // namespace lanewise::fuzz
