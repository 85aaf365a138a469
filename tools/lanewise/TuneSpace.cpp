#include "tools/lanewise/TuneSpace.h"

#include <utility>

namespace lanewise::cli {
namespace {

/// Of the first variant with fields of its own that `matches`; empty if none does.
template <typename Matches> std::string prefixWhere(const Spec &spec, Matches matches) {
  const auto found = std::ranges::find_if(spec.op->ownFields, matches);
  return found == spec.op->ownFields.end() ? "" : std::string(found->prefix);
}

std::string prefixOf(const Spec &spec, const std::string &variant) {
  return prefixWhere(spec, [&](const OwnFields &own) { return own.variant == variant; });
}

} // namespace

std::vector<Round> roundsFor(const Spec &spec, const std::string &target,
                             const std::string &variant) {
  const std::string prefix = prefixOf(spec, variant);
  std::vector<Round> rounds = spec.op->rounds(spec, target == "cpu", !prefix.empty());
  for (Round &round : rounds)
    for (Tuning &change : round)
      for (const auto &[field, value] : std::exchange(change, {}))
        change[prefix + field] = value;
  return rounds;
}

Tuning ofOtherVariants(const Spec &spec, Tuning tuning, const std::string &variant) {
  std::erase_if(tuning, [&](const auto &entry) {
    const auto starts = [&](const OwnFields &own) { return entry.first.starts_with(own.prefix); };
    return prefixWhere(spec, starts) == prefixOf(spec, variant);
  });
  return tuning;
}

} // namespace lanewise::cli
