// Where the compiler meets the cache.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/Cache.h"

#include <string>

namespace lanewise {

/// Names a kernel whatever compiler built it: "attention-bf16-d128-sm_90a-" and a hash.
std::string kernelKey(const Source &source, const CompileOptions &options);

/// `compile`, unless `cache` has the result.
Cache::Entry compileCached(const Source &source, const CompileOptions &options,
                           Cache &cache = Cache::global());

} // namespace lanewise
