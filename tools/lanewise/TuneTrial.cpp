#include "tools/lanewise/TuneTrial.h"

#include "runtime/CApi.h"
#include "runtime/Error.h"
#include "tools/harness/Timing.h"
#include "tools/reference/Parallel.h"

namespace lanewise::cli {

Trial::Trial(const Spec &spec, Device &device, const Settings &settings, uint64_t seed)
    : spec(spec), device(device), seed(seed), scalars(settings.randomScalars(spec)),
      before(settings.tensorsToTime(spec, seed)) {}

std::vector<Candidate> Trial::compileAll(const std::vector<Tuning> &tunings) const {
  std::vector<Candidate> candidates(tunings.size());
  reference::parallelFor(std::ssize(tunings), [&](int64_t i) {
    Candidate &candidate = candidates[i];
    candidate.tuning = tunings[i];
    try {
      candidate.artifact =
          std::make_shared<const Artifact>(compile(spec, {device.target(), tunings[i]}));
    } catch (const Error &error) {
      if (tunings[i].empty())
        throw;
      candidate.refusal = error.what();
    }
  });
  return candidates;
}

const Variant &Trial::variantOf(const Candidate &candidate) const {
  harness::Tensors tensors = before;
  std::map<std::string, DLTensor> described;
  Arguments arguments;
  for (auto &[name, host] : tensors)
    arguments.tensor(name.c_str(), described[name] = harness::toDLTensor(host, device, host.data));
  for (const auto &scalar : scalars)
    std::visit([&](auto value) { arguments.scalar(scalar.first.c_str(), value); }, scalar.second);
  const Executable executable(candidate.artifact, device);
  const std::vector<Variant> &variants = candidate.artifact->variants;
  return *std::ranges::find(variants, executable.variantFor(arguments.view()).name, &Variant::name);
}

CompiledKernel Trial::load(const Candidate &candidate) const {
  return CompiledKernel(new lw_kernel(candidate.artifact, device));
}

double Trial::time(const Candidate &candidate) const {
  const harness::Tensors tensors = harness::snapshot(spec, before);
  return harness::timeKernel(load(candidate), device, before, tensors, scalars).seconds;
}

reference::CheckReport Trial::check(const Candidate &candidate) const {
  const harness::Tensors tensors = harness::snapshot(spec, before);
  harness::runOnce(load(candidate), device, tensors, scalars);
  return harness::check(spec, before, tensors, scalars, {.seed = seed});
}

} // namespace lanewise::cli
