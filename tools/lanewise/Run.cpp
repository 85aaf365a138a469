#include "tools/harness/Launch.h"
#include "tools/harness/Operation.h"
#include "tools/harness/Safetensors.h"
#include "tools/lanewise/InputFile.h"

#include <iostream>

namespace lanewise::cli {
namespace {

using harness::Tensors;

void printReport(const reference::CheckReport &report, const Spec &spec) {
  if (report.rowsChecked == 0 && !report.inputFaults.empty()) {
    std::cout << "check FAILED on the inputs, which leave the result unspecified\n";
    return;
  }
  std::cout << "check " << (report.passed() ? "passed" : "FAILED") << " on ";
  if (!report.subject.empty()) {
    std::cout << report.subject << '\n';
    return;
  }
  if (report.rowsChecked < report.rows)
    std::cout << "a sample of " << report.rowsChecked << " of ";
  else
    std::cout << "all ";
  std::cout << counted(report.rows, "row", "rows") << ", against float64\n";
  for (const reference::OutputError &gradient : report.gradients)
    std::cout << "  " << gradient.name << "  error " << rounded(gradient.error) << ", tolerance "
              << rounded(gradient.tolerance) << " (plain " << nameOf(spec[key::dtype]) << ' '
              << spec.op->name.substr(0, spec.op->name.rfind("_backward")) << "'s error is "
              << rounded(gradient.plain) << ")\n";
  if (!report.measured)
    return;
  std::cout << "  out  error " << rounded(report.outError) << ", tolerance "
            << rounded(report.outTolerance()) << " (plain "
            << nameOf(spec[isFp8(spec) ? key::qDType : key::dtype]) << ' ' << spec.op->name
            << "'s error is " << rounded(report.plainError) << ")\n"
            << "  lse  error " << rounded(report.lseError) << ", tolerance "
            << rounded(report.lseBound) << '\n';
}

} // namespace

int runCommand(const RunFlags &flags) {
  SpecFile file = readSpec(flags.spec);
  const Spec &spec = file.spec;
  Settings settings(flags.set, {file});
  harness::Scalars scalars =
      flags.inputs ? settings.scalarsFor(spec) : settings.randomScalars(spec);
  std::optional<harness::OutputFile> outputFile;
  if (flags.outputs) {
    refuseToOverwrite({flags.spec, flags.inputs}, *flags.outputs);
    outputFile.emplace(*flags.outputs);
  }
  Device &device = deviceOf(flags);
  Tensors tensors = flags.inputs ? readInputs(spec, settings, *flags.inputs)
                                 : settings.randomInputs(spec, flags.seed);
  harness::addOutputs(spec, tensors);
  Tensors before = flags.check ? harness::snapshot(spec, tensors) : Tensors();
  harness::runOnce(compileFor(device, file, flags), device, tensors, scalars);

  std::cout << flags.spec << ": ran on " << describe(device.id()) << " (" << device.name() << ")\n";
  Tensors outputs;
  for (const std::string &name : harness::outputNames(spec, tensors)) {
    const harness::HostTensor &output = outputs[name] = tensors.at(name);
    std::cout << "  " << name << "  " << nameOf(output.dtype) << ' '
              << reference::toString(output.shape) << '\n';
  }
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
