#include "runtime/Error.h"
#include "tools/harness/Launch.h"
#include "tools/harness/Operation.h"
#include "tools/harness/Safetensors.h"
#include "tools/lanewise/Flags.h"
#include "tools/lanewise/Text.h"

#include <algorithm>
#include <iostream>

namespace lanewise::cli {
namespace {

using harness::Tensors;

Tensors readInputs(const Spec &spec, const std::string &path) {
  harness::SafetensorsReader reader(path);
  harness::ArgumentNames names = harness::operationOf(spec).arguments(spec);
  std::vector<std::string> missing, used, unused;
  for (const std::string &name : names.required)
    if (!reader.entries().contains(name))
      missing.push_back(harness::quote(name));
  for (const auto &[name, entry] : reader.entries()) {
    if (std::ranges::count(names.required, name) + std::ranges::count(names.optional, name) > 0)
      used.push_back(name);
    else
      unused.push_back(harness::quote(name));
  }
  if (constexpr size_t shown = 8; unused.size() > shown + 1) {
    unused[shown] = "and " + std::to_string(unused.size() - shown) + " more";
    unused.resize(shown + 1);
  }
  if (!missing.empty())
    throw badInput(path + ": lacks " + join(missing) + ", which the spec needs" +
                   (unused.empty() ? "" : "; its other tensors are " + join(unused)));
  if (!unused.empty())
    std::cerr << "note: " << path << ": ignoring " << join(unused)
              << ", which the spec does not read\n";
  Tensors tensors;
  for (const std::string &name : used)
    tensors[name] = reader.read(name);
  return tensors;
}

Tensors inputsOf(const RunFlags &flags, const Spec &spec, const Settings &settings) {
  if (!flags.inputs)
    return settings.randomInputs(spec, flags.seed);
  if (auto sizes = settings.sizesFor(spec); !sizes.empty())
    throw badInput("--set " + sizes.front() +
                   " is a size of random inputs, but with --inputs the file gives the sizes");
  return readInputs(spec, *flags.inputs);
}

void printReport(const reference::CheckReport &report, const Spec &spec) {
  if (report.rowsChecked == 0 && !report.inputFaults.empty()) {
    std::cout << "check FAILED on the inputs, which leave the result unspecified\n";
    return;
  }
  std::cout << "check " << (report.passed() ? "passed" : "FAILED") << " on ";
  if (report.rowsChecked < report.rows)
    std::cout << "a sample of " << report.rowsChecked << " of ";
  else
    std::cout << "all ";
  std::cout << counted(report.rows, "row", "rows") << ", against float64\n";
  if (!report.measured)
    return;
  std::cout << "  out  error " << rounded(report.outError) << ", tolerance "
            << rounded(report.outTolerance()) << " (plain " << nameOf(spec.dtype) << ' '
            << nameOf(spec.op) << "'s error is " << rounded(report.plainError) << ")\n"
            << "  lse  error " << rounded(report.lseError) << ", tolerance "
            << rounded(report.lseBound) << '\n';
}

} // namespace

int runCommand(const RunFlags &flags) {
  SpecFile file = readSpec(flags.spec);
  const Spec &spec = file.spec;
  Settings settings(flags.set, {file});
  harness::Scalars scalars = settings.scalarsFor(spec);
  std::optional<harness::OutputFile> outputFile;
  if (flags.outputs) {
    refuseToOverwrite(flags.spec, *flags.outputs);
    if (flags.inputs)
      refuseToOverwrite(*flags.inputs, *flags.outputs);
    outputFile.emplace(*flags.outputs);
  }
  Device &device = deviceOf(flags);
  Tensors tensors = inputsOf(flags, spec, settings);
  harness::addOutputs(spec, tensors);
  Tensors before = flags.check ? harness::snapshot(spec, tensors) : Tensors();
  harness::runOnce(compileFor(device, file, flags), device, tensors, scalars);

  std::cout << flags.spec << ": ran on " << lanewise::describe(device.id()) << " (" << device.name()
            << ")\n";
  Tensors outputs;
  for (const std::string &name : harness::outputNames(spec, tensors))
    std::cout << "  " << name << "  " << describe(outputs[name] = tensors.at(name)) << '\n';
  if (outputFile)
    harness::writeSafetensors(*outputFile, outputs);
  if (!flags.check)
    return exitDone;
  reference::CheckReport report =
      harness::check(spec, before, tensors, scalars, {.seed = flags.seed});
  printReport(report, spec);
  printFailures(flags.spec, report);
  return report.passed() ? exitDone : exitFailed;
}

} // namespace lanewise::cli
