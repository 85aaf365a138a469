#include "runtime/Error.h"
#include "tools/harness/Files.h"
#include "tools/lanewise/InputFile.h"
#include "tools/lanewise/PlanText.h"
#include "tools/ops/SparseMla/Inputs.h"

#include <algorithm>
#include <iostream>

namespace lanewise::cli {
namespace {

harness::PlanCall callOf(const PlanFlags &flags, const SpecFile &file) {
  const Spec &spec = file.spec;
  if (spec.op != &mla::form && spec.op != &ops::sparse_mla_plan::form)
    throw badInput(flags.spec + ": only a sparse_mla or sparse_mla_metadata spec has a plan, but " +
                   "its op is " + std::string(spec.op->name));
  const Settings settings(flags.set, {file});
  if (flags.inputs) {
    auto isPlanned = [](const std::string &name) {
      return std::ranges::count(harness::planTensorNames(), name) > 0;
    };
    return {spec, readInputs(spec, settings, *flags.inputs, isPlanned), settings.scalarsFor(spec)};
  }
  if (spec.op == &mla::form)
    return {spec, harness::randomMlaOutline(spec, settings.shapeFor(spec), 0),
            settings.scalarsFor(spec)};
  return {spec, settings.randomInputs(spec, 0), settings.randomScalars(spec)};
}

std::string produce(const PlanFlags &flags, const harness::PlanCall &call) {
  if (flags.format == "ascend") {
    const auto plan = harness::planForAscend(call, flags.cores.value_or(harness::ascendCores));
    return flags.output == "-" ? ascendText(plan)
                               : std::string(reinterpret_cast<const char *>(&plan), sizeof plan);
  }
  const auto [work, plan] = planOnCpu(call, flags.cores.value_or(harness::defaultPlanCores));
  return flags.format == "json" ? planJson(work, plan) : planTable(flags.spec, work, plan);
}

} // namespace

int planCommand(const PlanFlags &flags) {
  const harness::PlanCall call = callOf(flags, readSpec(flags.spec));
  if (flags.output == "-") {
    std::cout << produce(flags, call);
    return exitDone;
  }
  refuseToOverwrite(flags.spec, flags.output);
  if (flags.inputs)
    refuseToOverwrite(*flags.inputs, flags.output);
  harness::OutputFile file(flags.output);
  file.write(produce(flags, call));
  file.commit();
  return exitDone;
}

} // namespace lanewise::cli
