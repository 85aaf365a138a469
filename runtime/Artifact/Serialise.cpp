#include "runtime/Artifact/Serialise.h"

#include "runtime/Artifact/Archive.h"

namespace lanewise {
namespace {

constexpr std::string_view magic = "LANEWISE";
/// Goes up with every change to `fields`, or to the meaning of a field.
constexpr int64_t version = 4;

using archive::checksum, archive::Reader, archive::Writer;

} // namespace

std::string serialise(const Artifact &artifact, const std::string &label) {
  Writer header, body;
  header(version);
  body(label, artifact, artifact.request);
  return std::string(magic) + header.bytes + checksum(body.bytes) + body.bytes;
}

Artifact deserialise(std::string_view bytes, const std::string &label) {
  Reader reader(bytes);
  if (reader.take(magic.size()) != magic)
    throw badInput("it is not a Lanewise kernel");
  if (const uint64_t found = reader.word(); found != version)
    throw badInput("its format is version " + std::to_string(found) + ", not " +
                   std::to_string(version));
  if (const std::string_view stored = reader.take(sizeof(Digest)); stored != checksum(reader.rest))
    throw badInput("its checksum does not match");
  std::string foundLabel;
  Artifact artifact;
  reader(foundLabel, artifact, artifact.request);
  if (!reader.rest.empty())
    throw badInput("it has bytes past its end");
  if (foundLabel != label)
    throw badInput("it holds another kernel, " + foundLabel);
  return artifact;
}

} // namespace lanewise
