#include "tools/lanewise/BundleManifest.h"

#include "compiler/Frontend/Json.h"
#include "runtime/Bundle/BundleTarget.h"
#include "runtime/Error.h"
#include "tools/harness/Files.h"

#include <nlohmann/json.hpp>

#include <filesystem>

namespace lanewise::cli {
namespace {

using frontend::JsonField;
using Document = nlohmann::json;

constexpr auto rootKeys =
    std::to_array<std::string_view>({"kernels", "targets", "dtypes", "head_dims"});
constexpr auto kernelKeys =
    std::to_array<std::string_view>({"name", "spec", "schedule", "targets", "dtypes", "head_dims"});

Document readJson(const std::string &path) {
  return frontend::parseJson(harness::readFile(path, frontend::maxJsonBytes), path);
}

std::vector<JsonField> itemsOf(const JsonField &list) {
  std::vector<JsonField> items = list.elements();
  if (items.empty())
    list.fail("the list is empty");
  return items;
}

void chooseTarget(const JsonField &field, BundleJob &job) {
  const std::string &target = field.string();
  for (const CpuLevel &level : cpuLevels) {
    if (target == "cpu-" + std::string(level.isa)) {
      job.options.target = "cpu";
      job.architecture = level.architecture;
      return;
    }
  }
  job.options.target = target;
  try {
    job.architecture = architectureOf(target);
  } catch (const Error &error) {
    field.fail(std::string(error.what()) +
               "; a manifest also takes cpu-sse2, cpu-avx2 and cpu-avx512");
  }
}

/// One element of "kernels".
class Row {
public:
  Row(const JsonField &root, const JsonField &row, const std::string &path, size_t index)
      : root(root), row(row), path(path),
        origin(path + ": kernels[" + std::to_string(index) + "]") {
    row.allowKeys(kernelKeys);
  }

  void addTo(std::vector<BundleJob> &jobs) const {
    const std::optional<JsonField> targets = inherited("targets");
    if (!targets)
      row.fail("there is no 'targets', here or at the top of the manifest");
    for (const Document &json :
         across("head_dims", "head_dim", across("dtypes", "dtype", {spec()}))) {
      BundleJob job{.spec = parseSpec(json.dump(), origin + ".spec")};
      job.name = nameFor(job.spec);
      job.spec.origin = job.name.empty() ? origin : origin + " '" + job.name + "'";
      if (const auto schedule = row.find("schedule"))
        for (const auto &[name, value] : schedule->members())
          job.options.schedule[name] = value.integer(INT32_MIN, INT32_MAX);
      for (const JsonField &target : itemsOf(*targets)) {
        chooseTarget(target, job);
        jobs.push_back(job);
      }
    }
  }

private:
  [[nodiscard]] std::optional<JsonField> inherited(const std::string &key) const {
    const std::optional<JsonField> own = row.find(key);
    return own ? own : root.find(key);
  }

  [[nodiscard]] Document spec() const {
    const JsonField field = row.require("spec");
    Document json = field.json();
    if (json.is_string())
      json = readJson((std::filesystem::path(path).parent_path() / field.string()).string());
    if (!json.is_object())
      field.failWanting("a spec, or the path of one");
    return json;
  }

  /// Each of `specs` with each value of the list as its `key`.
  [[nodiscard]] std::vector<Document> across(const char *listKey, const char *key,
                                             std::vector<Document> specs) const {
    const std::optional<JsonField> list = inherited(listKey);
    if (!list)
      return specs;
    std::vector<Document> product;
    for (const Document &json : specs)
      for (const JsonField &value : itemsOf(*list))
        product.emplace_back(json)[key] = value.json();
    return product;
  }

  [[nodiscard]] std::string nameFor(const Spec &spec) const {
    const std::optional<JsonField> field = row.find("name");
    if (!field)
      return {};
    std::string name = field->string();
    const auto fill = [&](std::string_view hole, std::string_view value) {
      for (size_t at = name.find(hole); at != std::string::npos; at = name.find(hole))
        name.replace(at, hole.size(), value);
    };
    fill("{dtype}", nameOf(spec[key::dtype]));
    if (spec[key::headDim] > 0)
      fill("{head_dim}", std::to_string(spec[key::headDim]));
    const auto unfit = [](unsigned char c) { return c < ' ' || c == '{' || c == '}'; };
    if (name.empty() || std::ranges::any_of(name, unfit))
      field->failWanting("one line of text, with braces only in {dtype} and {head_dim}");
    return name;
  }

  JsonField root, row;
  std::string path, origin;
};

/// Whatever the target, a name stands for one operation; and on one target for one kernel.
void checkNames(const std::vector<BundleJob> &jobs) {
  std::map<std::string, std::vector<const BundleJob *>> byName;
  for (const BundleJob &job : jobs) {
    if (job.name.empty())
      continue;
    for (const BundleJob *other : byName[job.name])
      if (normalise(other->spec) != normalise(job.spec) ||
          (other->architecture == job.architecture &&
           other->options.schedule != job.options.schedule))
        throw badInput(job.spec.origin + ": two different kernels have this name; rename one, or "
                                         "put {dtype} and {head_dim} in the name");
    byName[job.name].push_back(&job);
  }
}

} // namespace

std::vector<BundleJob> readManifest(const std::string &path) {
  const Document document = readJson(path);
  const JsonField root(document, path);
  if (!document.is_object() || document.contains("op"))
    root.fail("a manifest is an object that lists its specs under 'kernels'");
  root.allowKeys(rootKeys);
  std::vector<BundleJob> jobs;
  size_t index = 0;
  for (const JsonField &row : itemsOf(root.require("kernels")))
    Row(root, row, path, index++).addTo(jobs);
  checkNames(jobs);
  return jobs;
}

} // namespace lanewise::cli
