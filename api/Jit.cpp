#include "api/Jit.h"

#include "api/Bundles.h"

namespace lanewise {

std::string kernelKey(const Source &source, const CompileOptions &options) {
  const std::string architecture = architectureOf(options.target);
  std::string schedule;
  for (const auto &[name, value] : options.schedule)
    schedule += std::to_string(name.size()) + ":" + name + "=" + std::to_string(value) + ";";
  if (const auto *mlir = std::get_if<MlirText>(&source))
    return makeKey("mlir-" + options.target, {"mlir", mlir->text, architecture, schedule});
  const Spec &spec = std::get<Spec>(source);
  const std::string prefix = std::string(nameOf(spec.op)) + "-" + std::string(nameOf(spec.dtype)) +
                             "-d" + std::to_string(spec.headDim) + "-" + options.target;
  return makeKey(prefix, {"spec", normalise(spec), architecture, schedule});
}

Cache::Entry compileCached(const Source &source, const CompileOptions &options, Cache &cache) {
  const std::string key = kernelKey(source, options);
  return cache.get(key, toolchainOf(options.target), [&] {
    Artifact artifact = compile(source, options);
    if (const auto *spec = std::get_if<Spec>(&source))
      artifact.request = {normalise(*spec), overridesOf(options.schedule),
                          architectureOf(options.target)};
    return artifact;
  });
}

} // namespace lanewise
