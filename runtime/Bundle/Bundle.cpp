#include "runtime/Bundle/Bundle.h"

#include "runtime/Artifact/Archive.h"
#include "runtime/Artifact/Serialise.h"

#include <concepts>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace lanewise {
namespace {

constexpr int64_t version = 1;

/// Version 1, which users have stored: it never changes, unlike the cache's layout. A field that an
/// artifact gains needs a version 2 beside this one, and a default that means what these meant.
struct Version1 {
  template <typename Archive, typename T> static void fields(Archive &io, T &x) {
    using Plain = std::remove_const_t<T>;
    if constexpr (std::same_as<Plain, Override>)
      io(x.name, x.value);
    else if constexpr (std::same_as<Plain, KernelRequest>)
      io(x.spec, x.schedule, x.architecture);
    else if constexpr (std::same_as<Plain, TensorParam>)
      io(x.name, x.dtype, x.rank, x.optional, x.written, x.inPlaceOf, x.lackedAxes, x.mayBeI64);
    else if constexpr (std::same_as<Plain, ScalarParam>)
      io(x.name, x.fallback);
    else if constexpr (std::same_as<Plain, Check>)
      io(x.subject, x.holds, x.message);
    else if constexpr (std::same_as<Plain, TensorMap>)
      io(x.dtype, x.address, x.sizes, x.byteStrides, x.box);
    else if constexpr (std::same_as<Plain, WordArg>)
      io(x.value);
    else if constexpr (std::same_as<Plain, Kernel>)
      io(x.name, x.format, x.code, x.grid, x.threads, x.sharedBytes, x.args, x.registers,
         x.spillBytes, x.serialised, x.startsEarly, x.ptx);
    else if constexpr (std::same_as<Plain, Variant>)
      io(x.name, x.schedule, x.guard, x.workspaceBytes, x.kernels);
    else
      io(x.target, x.signature.tensors, x.signature.scalars, x.signature.checks, x.variants);
  }
};

template <auto... Values> constexpr bool countFromZero() {
  int next = 0;
  return ((static_cast<int>(Values) == next++) && ...);
}

static_assert(countFromZero<DType::Bool, DType::U8, DType::I8, DType::I16, DType::I32, DType::I64,
                            DType::F8E4M3, DType::F16, DType::BF16, DType::F32, DType::F64>() &&
                  countFromZero<CodeFormat::Cubin, CodeFormat::Ptx, CodeFormat::HostObject,
                                CodeFormat::AmdCodeObject>(),
              "bundles store these numbers: add a new enumerator at the end");

/// The cache's layout has every field, so it shows one that this version would lose.
void requireLossless(const Artifact &artifact) {
  archive::Writer<Version1> writer;
  writer(artifact);
  Artifact copy{.request = artifact.request};
  archive::Reader<Version1>{writer.bytes}(copy);
  if (serialise(copy, "") != serialise(artifact, ""))
    throw Error(Error::Kind::Internal, "the bundle format cannot hold all of this kernel");
}

} // namespace

std::string writeBundle(const std::vector<BundleEntry> &entries) {
  archive::Writer<Version1> header, body;
  header(version);
  body(entries.size());
  for (const BundleEntry &entry : entries) {
    requireLossless(*entry.artifact);
    body(entry.names, entry.request, *entry.artifact);
  }
  return std::string(bundleMagic) + header.bytes + archive::checksum(body.bytes) + body.bytes;
}

std::vector<BundleEntry> readBundle(std::string_view bytes) {
  if (!bytes.starts_with(bundleMagic))
    throw badInput("it is not a Lanewise bundle");
  archive::Reader<Version1> reader(bytes.substr(bundleMagic.size()));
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
