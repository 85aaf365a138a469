#include "runtime/Error.h"
#include "tools/harness/Inputs.h"
#include "tools/harness/Launch.h"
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
  std::vector<std::string> required = harness::requiredInputs(spec), missing, used, unused;
  for (const std::string &name : required)
    if (!reader.entries().contains(name))
      missing.push_back(harness::quote(name));
  for (const auto &[name, entry] : reader.entries()) {
    if (std::ranges::count(required, name) + std::ranges::count(harness::optionalInputs(), name) >
        0)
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
    throw badInput("--set " + sizes.begin()->first +
                   " is a size of random inputs, but with --inputs the file gives the sizes");
  return readInputs(spec, *flags.inputs);
}

void printReport(const reference::CheckReport &report, DType dtype) {
  std::cout << "check " << (report.passed() ? "passed" : "FAILED") << " on ";
  if (report.rowsChecked < report.rows)
    std::cout << "a sample of " << report.rowsChecked << " of ";
  else
    std::cout << "all ";
  std::cout << counted(report.rows, "row", "rows") << ", against float64\n"
            << "  out  error " << rounded(report.outError) << ", tolerance "
            << rounded(report.outTolerance()) << " (plain " << nameOf(dtype)
            << " attention's error is " << rounded(report.plainError) << ")\n"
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
  harness::runOnce(compileFor(device, file, flags), device, tensors, scalars);

  std::cout << flags.spec << ": ran on " << lanewise::describe(device.id()) << " (" << device.name()
            << ")\n";
  Tensors outputs;
  for (const std::string &name : harness::outputNames())
    std::cout << "  " << name << "  " << describe(outputs[name] = tensors.at(name)) << '\n';
  if (outputFile)
    harness::writeSafetensors(*outputFile, outputs);
  if (!flags.check)
    return exitDone;
  reference::CheckReport report =
      reference::check({spec, harness::viewsOf(tensors), scalars}, {.seed = flags.seed});
  printReport(report, spec.dtype);
  printFailures(flags.spec, report);
  return report.passed() ? exitDone : exitFailed;
}

} // namespace lanewise::cli
