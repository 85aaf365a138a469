#include "runtime/Cache/Tunings.h"

#include "runtime/Artifact/Sha256.h"
#include "runtime/Cache/PrivateFiles.h"
#include "runtime/Error.h"

#include <algorithm>
#include <sstream>

namespace lanewise {
namespace {

namespace fs = std::filesystem;

constexpr const char *suffix = ".lwt", *heading = "lanewise tuning 1\n";

/// The heading, a line for each override, and a checksum of those and the key.
std::string textOf(const std::string &key, const Tuning &tuning) {
  std::string text = heading;
  for (const auto &[name, value] : tuning)
    text += name + "=" + std::to_string(value) + "\n";
  return text + toHex(sha256(key + "\n" + text)) + "\n";
}

} // namespace

std::string describeTuning(const Tuning &tuning) {
  std::string text;
  for (const auto &[name, value] : tuning)
    text += (text.empty() ? "" : ",") + name + "=" + std::to_string(value);
  return text;
}

fs::path Tunings::pathOf(const std::string &key) const { return root / (key + suffix); }

bool Tunings::has(const std::string &key) const {
  std::error_code error;
  return !root.empty() && fs::exists(fs::symlink_status(pathOf(key), error));
}

std::vector<std::string> Tunings::keys() const {
  std::vector<std::string> found;
  std::error_code error;
  for (fs::directory_iterator file(root, error); !error && file != fs::directory_iterator();
       file.increment(error))
    if (file->path().extension() == suffix)
      found.push_back(file->path().stem().string());
  if (error && error != std::errc::no_such_file_or_directory)
    throw badInput("cannot list " + root.string() + ": " + error.message());
  std::ranges::sort(found);
  return found;
}

Tuning Tunings::find(const std::string &key) const {
  if (!has(key))
    return {};
  const std::string text = readPrivateFile(makePrivateDirectory(root) / (key + suffix));
  std::istringstream lines(text);
  std::string name;
  std::getline(lines, name);
  Tuning tuning;
  for (int64_t value = 0; std::getline(lines >> std::ws, name, '=') >> value;)
    tuning[name] = value;
  if (text != textOf(key, tuning))
    throw badInput("it is damaged, or in another release's format");
  return tuning;
}

void Tunings::store(const std::string &key, const Tuning &tuning) const {
  const fs::path path = makePrivateDirectory(root) / (key + suffix);
  if (!tuning.empty())
    replacePrivateFile(path, textOf(key, tuning));
  else if (std::error_code error; !fs::remove(path, error) && error)
    throw badInput("cannot remove " + path.string() + ": " + error.message());
}

} // namespace lanewise
