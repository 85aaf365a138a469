#include "runtime/Artifact/Serialise.h"

#include "runtime/Artifact/Archive.h"

#include <concepts>

namespace lanewise {
namespace {

constexpr std::string_view magic = "LANEWISE";
/// Goes up with every change to `fields`, or to the meaning of a field.
constexpr int64_t version = 4;

struct Layout {
  /// Lists each struct's fields once, for both directions. `T` is const when writing.
  template <typename Archive, typename T> static void fields(Archive &io, T &x) {
    using Plain = std::remove_const_t<T>;
    if constexpr (std::same_as<Plain, TensorParam>)
      io(x.name, x.dtype, x.rank, x.optional, x.written, x.inPlaceOf, x.lackedAxes, x.mayBeI64);
    else if constexpr (std::same_as<Plain, ScalarParam>)
      io(x.name, x.fallback);
    else if constexpr (std::same_as<Plain, Check>)
      io(x.subject, x.holds, x.message);
    else if constexpr (std::same_as<Plain, Signature>)
      io(x.tensors, x.scalars, x.checks);
    else if constexpr (std::same_as<Plain, TensorMap>)
      io(x.dtype, x.address, x.sizes, x.byteStrides, x.box);
    else if constexpr (std::same_as<Plain, WordArg>)
      io(x.value);
    else if constexpr (std::same_as<Plain, Kernel>)
      io(x.name, x.format, x.code, x.grid, x.threads, x.sharedBytes, x.args, x.registers,
         x.spillBytes, x.serialised, x.startsEarly, x.ptx);
    else if constexpr (std::same_as<Plain, Variant>)
      io(x.name, x.schedule, x.guard, x.workspaceBytes, x.kernels);
    else if constexpr (std::same_as<Plain, Override>)
      io(x.name, x.value);
    else if constexpr (std::same_as<Plain, KernelRequest>)
      io(x.spec, x.schedule, x.architecture);
    else
      io(x.target, x.signature, x.variants, x.request);
  }
};

using Writer = archive::Writer<Layout>;
using Reader = archive::Reader<Layout>;
using archive::checksum;

} // namespace

std::string serialise(const Artifact &artifact, const std::string &label) {
  Writer header, body;
  header(version);
  body(label, artifact);
  return std::string(magic) + header.bytes + checksum(body.bytes) + body.bytes;
}

std::string serialise(const Kernel &kernel) {
  Writer writer;
  writer(kernel);
  return std::move(writer.bytes);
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
  reader(foundLabel, artifact);
  if (!reader.rest.empty())
    throw badInput("it has bytes past its end");
  if (foundLabel != label)
    throw badInput("it holds another kernel, " + foundLabel);
  return artifact;
}

} // namespace lanewise
