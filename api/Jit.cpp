#include "api/Jit.h"

#include "api/Bundles.h"
#include "runtime/Error.h"
#include "runtime/Fork.h"

#include <cstdio>
#include <set>

namespace lanewise {
namespace {

/// The first call sets up statics and runs the assembler, whose locks a fork would leave held.
std::string toolchainBeforeFork(const std::string &target) {
  const ForkDelay delay;
  return toolchainOf(target);
}

/// A tuned kernel's request has no overrides, so that a bundle made from the cache serves a caller
/// who gives none. Hence it cannot share an entry with the same overrides given outright.
Cache::Entry fetch(const Source &source, const CompileOptions &asked, const Tuning &tuning,
                   Cache &cache) {
  const CompileOptions options{asked.target, tuning.empty() ? asked.schedule : tuning};
  const std::string key = (tuning.empty() ? "" : "tuned-") + kernelKey(source, options);
  return cache.get(key, toolchainBeforeFork(options.target), [&] {
    Artifact artifact = compile(source, options);
    if (const auto *spec = std::get_if<Spec>(&source))
      artifact.request = {normalise(*spec), overridesOf(asked.schedule),
                          architectureOf(options.target)};
    return artifact;
  });
}

void warnOnce(const std::string &text) {
  // Never destroyed: another thread may be compiling at exit.
  static std::set<std::string> *given = nullptr;
  std::unique_lock lock(forkMutex());
  if (!given)
    given = new std::set<std::string>;
  const bool isNew = given->insert(text).second;
  lock.unlock();
  if (isNew)
    std::fprintf(stderr, "lanewise: warning: %s\n", text.c_str());
}

} // namespace

std::string kernelKey(const Source &source, const CompileOptions &options) {
  const std::string architecture = architectureOf(options.target);
  std::string schedule;
  for (const auto &[name, value] : options.schedule)
    schedule += std::to_string(name.size()) + ":" + name + "=" + std::to_string(value) + ";";
  if (const auto *mlir = std::get_if<MlirText>(&source))
    return makeKey("mlir-" + options.target, {"mlir", mlir->text, architecture, schedule});
  const Spec &spec = std::get<Spec>(source);
  const std::string prefix =
      std::string(spec.op->name) + "-" +
      (spec.values.contains(key::dtype.name) ? std::string(nameOf(spec[key::dtype])) + "-" : "") +
      (spec[key::headDim] > 0 ? "d" + std::to_string(spec[key::headDim]) + "-" : "") +
      options.target;
  return makeKey(prefix, {"spec", normalise(spec), architecture, schedule});
}

Cache::Entry compileCached(const Source &source, const CompileOptions &options, Cache &cache,
                           Tuning *applied) {
  if (!options.schedule.empty())
    return fetch(source, options, {}, cache);
  const Tunings tunings(cache.directory());
  const std::string key = kernelKey(source, options);
  try {
    if (const Tuning tuning = tunings.find(key); !tuning.empty()) {
      Cache::Entry tuned = fetch(source, options, tuning, cache);
      if (applied)
        *applied = tuning;
      return tuned;
    }
  } catch (const Error &error) {
    // If this throws too, the tuning was not at fault.
    Cache::Entry standard = fetch(source, options, {}, cache);
    warnOnce("using the default schedule, not the tuning " + tunings.pathOf(key).string() + ": " +
             error.what() + " (tune again, or remove the file)");
    return standard;
  }
  return fetch(source, options, {}, cache);
}

} // namespace lanewise
