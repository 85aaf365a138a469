#pragma once

#include "compiler/Compiler.h"

#include <string>
#include <vector>

namespace lanewise::cli {

/// One kernel to put in a bundle.
struct BundleJob {
  std::string name; ///< Empty if it has none.
  Spec spec;
  CompileOptions options;
  std::string architecture;
};

/// Every spec, dtype, head dim and target, checked before any is compiled.
std::vector<BundleJob> readManifest(const std::string &path);

} // namespace lanewise::cli
