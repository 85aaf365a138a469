#include "runtime/Error.h"
#include "templates/Ops.h"
#include "tools/harness/Operation.h"
#include "tools/lanewise/InputFile.h"

#include <algorithm>

namespace lanewise::cli {
namespace {

void requirePlan(const Spec &spec) {
  harness::Names planned;
  for (const OpForm *op : allOps())
    if (const auto *operation = harness::findOperation(*op);
        operation && !operation->planInputs().empty())
      planned.emplace_back(op->name);
  if (std::ranges::count(planned, spec.op->name) == 0)
    throw badInput(spec.origin + ": only a " + join(planned, " or ") +
                   " spec has a plan, but its op is " + std::string(spec.op->name));
}

} // namespace

int planCommand(const PlanFlags &flags) {
  const SpecFile file = readSpec(flags.spec);
  const Spec &spec = file.spec;
  requirePlan(spec);
  const harness::Operation &operation = harness::operationOf(spec);
  const Settings settings(flags.set, {file});
  const harness::Tensors tensors =
      flags.inputs
          ? readInputs(spec, settings, *flags.inputs, operation.planInputs())
          : operation.randomOutline(spec, settings.shapeFor(spec), settings.scalarsFor(spec));
  const harness::Scalars scalars =
      flags.inputs ? settings.scalarsFor(spec) : settings.randomScalars(spec);
  writeOutput(flags.output, {flags.spec, flags.inputs}, [&] {
    return operation.plan(spec, tensors, scalars, {flags.format, flags.cores, flags.output != "-"});
  });
  return exitDone;
}

} // namespace lanewise::cli
