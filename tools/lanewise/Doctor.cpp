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

bool passesCheck(Device &device, const std::string &op, const harness::Operation &operation) {
  const std::string text = R"({"op": ")" + op + "\", " + operation.sampleKeys() + "}";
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
  for (const OpForm *op : allOps()) {
    const harness::Operation *operation = harness::findOperation(*op);
    std::string verdict = "has no reference";
    try {
      if (operation)
        verdict = passesCheck(device, std::string(op->name), *operation) ? "passed" : "FAILED";
    } catch (const std::exception &error) {
      verdict = std::string("FAILED: ") + error.what();
    }
    allPassed &= !verdict.starts_with("FAILED");
    printRow(op->name, verdict);
  }
  return allPassed ? exitDone : exitFailed;
}

} // namespace lanewise::cli
