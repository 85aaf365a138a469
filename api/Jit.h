// Where the compiler meets the cache.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/Cache/Cache.h"
#include "runtime/Cache/Tunings.h"

#include <string>

namespace lanewise {

/// Names a kernel whatever compiler built it: "attention-bf16-d128-sm_90a-" and a hash.
std::string kernelKey(const Source &source, const CompileOptions &options);

/// `compile`, unless `cache` has the result. Options with no overrides get those of the tuning in
/// the cache's directory, which go to `applied`. One that cannot be used gives a warning.
Cache::Entry compileCached(const Source &source, const CompileOptions &options,
                           Cache &cache = Cache::global(), Tuning *applied = nullptr);

} // namespace lanewise
