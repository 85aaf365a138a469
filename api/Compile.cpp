// The one function of the C ABI that differs between the whole library and the runtime alone.
#include "api/Bundles.h"
#include "runtime/CApi.h"
#include "runtime/Error.h"

#ifndef LANEWISE_RUNTIME_ONLY
#include "api/Jit.h"
#endif

#include <cstdlib>
#include <cstring>

using namespace lanewise;

namespace {

std::map<std::string, int64_t> scheduleOf(const lw_compile_options &options) {
  std::map<std::string, int64_t> schedule;
  if (options.schedule_count > 0)
    requirePointer(options.schedule, "lw_compile_options.schedule");
  for (const lw_setting &setting : std::span(options.schedule, options.schedule_count)) {
    requirePointer(setting.name, "lw_setting.name");
    if (!schedule.emplace(setting.name, setting.value).second)
      throw badInput(std::string("schedule field '") + setting.name + "' is given twice");
  }
  return schedule;
}

lw_compile_options completed(const lw_compile_options *options) {
  lw_compile_options all{};
  if (!options)
    return all;
  // Callers built before there were bundles pass the struct as it was then.
  constexpr size_t firstSize = offsetof(lw_compile_options, bundles);
  const size_t size = options->struct_size == firstSize ? firstSize : sizeof all;
  checkStructSize(options, options->struct_size, size, "lw_compile_options");
  std::memcpy(&all, options, size);
  return all;
}

Bundles bundlesOf(const lw_compile_options &options) {
  if (options.bundle_count > 0)
    requirePointer(options.bundles, "lw_compile_options.bundles");
  Bundles bundles(options.bundles, options.bundles + options.bundle_count);
  for (const lw_bundle *bundle : bundles)
    requirePointer(bundle, "lw_compile_options.bundles[i]");
  for (const lw_bundle *bundle : bundlesOfEnvironment())
    bundles.push_back(bundle);
  return bundles;
}

std::shared_ptr<const Artifact> obtain(const Spec &spec, const Device &device,
                                       const lw_compile_options &options) {
  const std::map<std::string, int64_t> schedule = scheduleOf(options);
  const Bundles bundles = bundlesOf(options);
  if (auto found = findBySpec(bundles, spec, schedule, device))
    return found;
#ifdef LANEWISE_RUNTIME_ONLY
  const std::string cause = "liblanewise-runtime has no compiler";
#else
  const char *value = std::getenv("LANEWISE_BUNDLES_ONLY");
  const std::string_view only = value ? value : "";
  if (options.bundles_only == 0 && (only.empty() || only == "0"))
    return compileCached(spec, {device.target(), schedule});
  const std::string cause =
      std::string(options.bundles_only != 0 ? "bundles_only" : "LANEWISE_BUNDLES_ONLY") +
      " forbids compiling";
#endif
  throw badInput(spec.origin + ": " + cause + ", and " +
                 describeMiss(bundles, describeRequest(spec, schedule), device));
}

} // namespace

lw_status lw_compile(const char *spec, DLDevice device, const lw_compile_options *options,
                     lw_kernel **kernel) {
  return guarded([&] {
    requirePointer(kernel, "kernel");
    *kernel = nullptr;
    requirePointer(spec, "spec");
    const lw_compile_options given = completed(options);
    const Spec parsed = parseSpec(spec, given.origin ? given.origin : "spec");
    Device &home = Device::get(device);
    *kernel = new lw_kernel(obtain(parsed, home, given), home);
  });
}
