#include "tools/lanewise/Flags.h"

#include "runtime/Error.h"
#include "tools/harness/Files.h"
#include "tools/harness/Operation.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <limits>
#include <set>

namespace lanewise::cli {
namespace {

/// Above the compiler's own limits, whose errors say more.
constexpr size_t maxSourceBytes = 16 << 20;

bool isMlir(const std::string &path) { return path.ends_with(".mlir"); }

/// Of two values for one name, the later holds.
std::map<std::string, std::string> split(const std::string &flag, const Assignments &assignments) {
  std::map<std::string, std::string> values;
  for (const std::string &assignment : assignments) {
    size_t equals = assignment.find('=');
    if (equals == std::string::npos || equals == 0)
      throw badInput(flag + " takes NAME=VALUE, not '" + assignment + "'");
    values[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return values;
}

template <class T>
T parseValue(const std::string &flag, const std::string &name, const std::string &text) {
  T value = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end ||
      !(std::abs(double(value)) <= std::numeric_limits<float>::max()))
    throw badInput(flag + " " + name + " takes " +
                   (std::is_integral_v<T> ? "a 64-bit integer" : "a finite float32") + ", not '" +
                   text + "'");
  return value;
}

std::map<std::string, int64_t> scheduleOf(const Assignments &assignments) {
  std::map<std::string, int64_t> schedule;
  for (const auto &[name, text] : split("--schedule", assignments))
    schedule[name] = parseValue<int64_t>("--schedule", name, text);
  return schedule;
}

/// "3,0,17".
harness::Dims parseLengths(const std::string &name, const std::string &text) {
  harness::Dims lengths;
  for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.find(',', start), text.size());
    lengths.push_back(parseValue<int64_t>("--set", name, text.substr(start, end - start)));
  }
  return lengths;
}

harness::Names sizeNames(const Spec &spec) {
  harness::Names names = harness::operationOf(spec).moreSizes();
  for (const KeyForm *key : spec.op->keys)
    if (key->type == KeyForm::Type::Example)
      names.insert(names.begin(), key->choices.begin(), key->choices.end());
  return names;
}

/// The spec's scalars and its op's, each with a value of its type.
harness::Scalars scalarsOf(const Spec &spec) {
  harness::Scalars scalars = spec.scalars;
  for (const std::string &name : harness::operationOf(spec).arguments(spec).scalars)
    scalars[name] = int64_t{0};
  return scalars;
}

} // namespace

SpecFile readSpec(const std::string &path) {
  if (isMlir(path))
    throw badInput(path + ": only `lanewise compile` takes a .mlir file; give a JSON spec");
  std::string text = harness::readFile(path, maxSourceBytes);
  return {text, parseSpec(text, path)};
}

Source readSource(const std::string &path) {
  if (isMlir(path))
    return MlirText{path, harness::readFile(path, maxSourceBytes)};
  return readSpec(path).spec;
}

Cache &diskCache() {
  if (Cache::global().directory().empty())
    throw badInput("there is no cache directory; set LANEWISE_CACHE_DIR");
  return Cache::global();
}

bool notePtx(const Artifact &artifact, const char *what) {
  const bool holds = std::ranges::any_of(artifact.variants, [](const Variant &variant) {
    return std::ranges::count(variant.kernels, CodeFormat::Ptx, &Kernel::format) > 0;
  });
  if (holds)
    std::cerr << "note: ptxas 12 or later was not found, so the " << what
              << " holds PTX, which the driver assembles when it is loaded\n";
  return holds;
}

CompileOptions compileOptionsOf(const TargetFlags &flags) {
  return {flags.target ? *flags.target : Device::preferred().target(), scheduleOf(flags.schedule)};
}

Device &deviceOf(const LaunchFlags &flags) {
  return flags.device ? Device::get(*flags.device) : Device::preferred();
}

CompiledKernel compileFor(Device &device, const SpecFile &file, const LaunchFlags &flags) {
  std::map<std::string, int64_t> schedule = scheduleOf(flags.schedule);
  std::vector<lw_setting> settings;
  settings.reserve(schedule.size());
  for (const auto &[name, value] : schedule)
    settings.push_back({name.c_str(), value});
  return {file.text, device.id(), file.spec.origin.c_str(), settings};
}

Settings::Settings(const Assignments &assignments, const std::vector<SpecFile> &specs)
    : values(split("--set", assignments)) {
  std::set<std::string> known;
  for (const SpecFile &file : specs) {
    for (const std::string &size : sizeNames(file.spec))
      known.insert(size);
    for (const auto &scalar : scalarsOf(file.spec))
      known.insert(scalar.first);
  }
  for (const auto &value : values)
    if (!known.contains(value.first))
      throw badInput("--set: '" + value.first + "' is neither a scalar nor a size; there are " +
                     join({known.begin(), known.end()}));
}

harness::Scalars Settings::scalarsFor(const Spec &spec) const {
  harness::Scalars scalars, declared = scalarsOf(spec);
  for (const auto &[name, text] : values) {
    if (!declared.contains(name))
      continue;
    if (std::holds_alternative<double>(declared.at(name)))
      scalars[name] = parseValue<double>("--set", name, text);
    else
      scalars[name] = parseValue<int64_t>("--set", name, text);
  }
  return scalars;
}

std::vector<std::string> Settings::sizesFor(const Spec &spec) const {
  harness::Names names = sizeNames(spec);
  std::erase_if(names, [&](const std::string &name) {
    return !values.contains(name) || spec.scalars.contains(name);
  });
  return names;
}

harness::Shape Settings::shapeFor(const Spec &spec) const {
  harness::Sizes sizes{spec.example};
  for (const std::string &name : sizesFor(spec)) {
    if (!name.ends_with("_lens")) {
      sizes.numbers[name] = parseValue<int64_t>("--set", name, values.at(name));
      continue;
    }
    sizes.lists[name] = parseLengths(name, values.at(name));
    if (!values.contains("batch"))
      sizes.numbers["batch"] = std::ssize(sizes.lists[name]);
  }
  harness::Shape shape = harness::exampleShape(sizes);
  shape.own = harness::operationOf(spec).ownShape(sizes, scalarsFor(spec));
  return shape;
}

harness::Tensors Settings::randomInputs(const Spec &spec, uint64_t seed) const {
  return harness::randomInputs(spec, shapeFor(spec), scalarsFor(spec), seed);
}

harness::Scalars Settings::randomScalars(const Spec &spec) const {
  return harness::operationOf(spec).randomScalars(spec, shapeFor(spec), scalarsFor(spec));
}

harness::Tensors Settings::tensorsToTime(const Spec &spec, uint64_t seed) const {
  harness::Tensors tensors = randomInputs(spec, seed);
  harness::addOutputs(spec, tensors);
  const harness::Names required = harness::operationOf(spec).arguments(spec).required;
  if (!required.empty() && tensors.at(required.front()).count() == 0)
    throw badInput(spec.origin + ": the example has no rows, so there is nothing to time");
  return tensors;
}

void refuseToOverwrite(InputPaths inputs, const std::string &output) {
  for (const std::optional<std::string> &input : inputs)
    if (std::error_code error; input && std::filesystem::equivalent(*input, output, error))
      throw badInput("will not write '" + output + "': it is the same file as the input '" +
                     *input + "'");
}

void writeOutput(const std::string &output, InputPaths inputs,
                 const std::function<std::string()> &produce) {
  if (output == "-") {
    std::cout << produce();
    return;
  }
  refuseToOverwrite(inputs, output);
  harness::OutputFile file(output);
  file.write(produce());
  file.commit();
}

} // namespace lanewise::cli
