#include "tools/lanewise/InputFile.h"

#include "runtime/Error.h"
#include "tools/harness/Operation.h"
#include "tools/harness/Safetensors.h"

#include <algorithm>
#include <iostream>

namespace lanewise::cli {

harness::Tensors readInputs(const Spec &spec, const Settings &settings, const std::string &path,
                            const std::vector<std::string> &onlyElementsOf) {
  if (auto sizes = settings.sizesFor(spec); !sizes.empty())
    throw badInput("--set " + sizes.front() +
                   " is a size of random inputs, but with --inputs the file gives the sizes");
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
  harness::Tensors tensors;
  for (const std::string &name : used) {
    if (onlyElementsOf.empty() || std::ranges::count(onlyElementsOf, name) > 0)
      tensors[name] = reader.read(name);
    else
      tensors[name].shape = reader.entries().at(name).shape;
  }
  return tensors;
}

} // namespace lanewise::cli
