// Files that hold code, so that only their owner may change them. Failures are bad input.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lanewise {

/// Creates what is missing of `directory`, for its owner alone. Refuses one that anyone may write.
void makePrivateDirectory(const std::filesystem::path &directory);

/// Refuses anything but a regular file.
std::string readRegularFile(const std::filesystem::path &path);

/// Readers see the old file or the whole new one. Until then the bytes are in a file beside it,
/// whose name adds a dot and six characters.
void replacePrivateFile(const std::filesystem::path &path, std::string_view bytes);

} // namespace lanewise
