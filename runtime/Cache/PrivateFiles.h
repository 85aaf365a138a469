// Files that hold code, so that only their owner may change them. Failures are bad input.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lanewise {

/// Creates what is missing of `directory`, for its owner alone, and returns its path without links.
/// Refuses one whose contents anyone but this user and root could change.
std::filesystem::path makePrivateDirectory(const std::filesystem::path &directory);

/// Refuses anything but a regular file.
std::string readRegularFile(const std::filesystem::path &path);

/// Also refuses a link, and a file that anyone but this user and root could change.
std::string readPrivateFile(const std::filesystem::path &path);

constexpr const char *temporarySuffix = ".tmp-";

/// Readers see the old file or the whole new one. Until then the bytes are in a file beside it,
/// whose name adds `temporarySuffix` and six characters.
void replacePrivateFile(const std::filesystem::path &path, std::string_view bytes);

} // namespace lanewise
