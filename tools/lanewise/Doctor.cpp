#include "templates/Ops.h"
#include "tools/harness/Launch.h"
#include "tools/harness/Operation.h"
#include "tools/lanewise/Flags.h"

#include <iomanip>
#include <iostream>

namespace lanewise::cli {
namespace {

void printRow(std::string_view label, const std::string &text) {
  constexpr int labelWidth = 22;
  // A kernel that hangs must not hold back what is known so far.
  std::cout << std::left << std::setw(labelWidth) << label << text << '\n' << std::flush;
}

bool passesCheck(Device &device, const std::string &op, const std::string &keys) {
  const std::string text = R"({"op": ")" + op + "\", " + keys + "}";
  const SpecFile file{text, parseSpec(text, op)};
  const Settings settings({}, {file});
  const harness::Scalars scalars = settings.randomScalars(file.spec);
  harness::Tensors tensors = settings.randomInputs(file.spec, 0);
  harness::addOutputs(file.spec, tensors);
  const harness::Tensors before = harness::snapshot(file.spec, tensors);
  harness::runOnce(compileFor(device, file, {}), device, tensors, scalars);
  const reference::CheckReport report = harness::check(file.spec, before, tensors, scalars);
  printFailures(op, report);
  return report.passed();
}

} // namespace

int doctorCommand(const LaunchFlags &flags) {
  Device &device = deviceOf(flags);
  printRow("lanewise", lw_version());
  printRow("device", describe(device.id()) + ", " + device.name());
  printRow("driver", device.driverVersion());
  printRow("target", architectureOf(device.target()));
  printRow("assembler", describeAssembler(device.target()));
  std::cout << '\n';

  bool allPassed = true;
  const auto check = [&](const std::string &label, const std::string &op, const std::string &keys) {
    std::string verdict;
    try {
      verdict = passesCheck(device, op, keys) ? "passed" : "FAILED";
    } catch (const std::exception &error) {
      verdict = std::string("FAILED: ") + error.what();
    }
    allPassed &= verdict == "passed";
    printRow(label, verdict);
  };
  for (const OpForm *op : allOps()) {
    const std::string name(op->name);
    const harness::Operation *operation = harness::findOperation(*op);
    if (!operation) {
      printRow(name, "has no reference");
      continue;
    }
    check(name, name, operation->sampleKeys());
    for (const auto &[form, keys] : operation->otherSamples())
      check(std::string(name).append(" in ").append(form), name, keys);
  }
  return allPassed ? exitDone : exitFailed;
}

} // namespace lanewise::cli
