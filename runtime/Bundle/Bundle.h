// Kernels compiled ahead of time, as one file. docs/bundles.md has the format.
#pragma once

#include "runtime/Artifact/Artifact.h"
#include "runtime/Artifact/Request.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise {

/// What every version's file starts with.
constexpr std::string_view bundleMagic = "LWBUNDLE";

/// One spec, compiled for one target.
struct BundleEntry {
  std::vector<std::string> names;
  KernelRequest request;
  std::shared_ptr<const Artifact> artifact;
};

/// The entries in the order given. Equal entries give equal bytes.
std::string writeBundle(const std::vector<BundleEntry> &entries);

/// Bad input, with the cause, for anything but a whole bundle. No code is loaded.
std::vector<BundleEntry> readBundle(std::string_view bytes);

/// The same for a file, which errors name.
std::vector<BundleEntry> readBundleFile(const std::string &path);

/// Whether `path` is a regular file that starts as a bundle does, damaged or not.
bool isBundleFile(const std::string &path);

} // namespace lanewise
