#include "runtime/Bundle/Bundle.h"

#include "runtime/Artifact/Archive.h"

#include <filesystem>
#include <fstream>
#include <iterator>

namespace lanewise {
namespace {

constexpr int64_t version = 1;

} // namespace

std::string writeBundle(const std::vector<BundleEntry> &entries) {
  archive::Writer header, body;
  header(version);
  body(entries.size());
  for (const BundleEntry &entry : entries)
    body(entry.names, entry.request, *entry.artifact);
  return std::string(bundleMagic) + header.bytes + archive::checksum(body.bytes) + body.bytes;
}

std::vector<BundleEntry> readBundle(std::string_view bytes) {
  if (!bytes.starts_with(bundleMagic))
    throw badInput("it is not a Lanewise bundle");
  archive::Reader reader(bytes.substr(bundleMagic.size()));
  if (const uint64_t found = reader.word(); found != version)
    throw badInput("its format is version " + std::to_string(found) +
                   ", and this release reads up to version " + std::to_string(version));
  if (const std::string_view stored = reader.take(sizeof(Digest));
      stored != archive::checksum(reader.rest))
    throw badInput("its checksum does not match, so it is damaged or cut off");
  std::vector<BundleEntry> entries;
  for (uint64_t count = reader.word(); count > 0; --count) {
    BundleEntry &entry = entries.emplace_back();
    auto artifact = std::make_shared<Artifact>();
    reader(entry.names, entry.request, *artifact);
    entry.artifact = std::move(artifact);
  }
  if (!reader.rest.empty())
    throw badInput("it has bytes past its end");
  return entries;
}

std::vector<BundleEntry> readBundleFile(const std::string &path) {
  try {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error))
      throw badInput(error ? error.message() : "it is not a regular file");
    std::ifstream file(path, std::ios::binary);
    if (!file)
      throw badInput(std::generic_category().message(errno));
    // A large file of another kind is refused unread.
    std::string bytes;
    if (isBundleFile(path))
      bytes.assign(std::istreambuf_iterator<char>(file), {});
    return readBundle(bytes);
  } catch (const Error &error) {
    throw badInput("cannot open the bundle '" + path + "': " + error.what());
  }
}

bool isBundleFile(const std::string &path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return false;
  std::string start(bundleMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == bundleMagic;
}

} // namespace lanewise
