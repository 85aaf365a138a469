// The one function of the C ABI that needs the compiler.
#include "api/Jit.h"
#include "runtime/CApi.h"
#include "runtime/Error.h"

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

} // namespace

lw_status lw_compile(const char *spec, DLDevice device, const lw_compile_options *options,
                     lw_kernel **kernel) {
  return guarded([&] {
    requirePointer(kernel, "kernel");
    *kernel = nullptr;
    requirePointer(spec, "spec");
    if (options)
      checkStructSize(options, options->struct_size, sizeof *options, "lw_compile_options");
    const lw_compile_options given = options ? *options : lw_compile_options{};
    const Source source = parseSpec(spec, given.origin ? given.origin : "spec");
    Device &home = Device::get(device);
    *kernel = new lw_kernel(compileCached(source, {home.target(), scheduleOf(given)}), home);
  });
}
