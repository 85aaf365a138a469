#include "tools/lanewise/TuneSpace.h"

#include <array>
#include <utility>

namespace lanewise::cli {
namespace {

struct OwnFields {
  const char *variant, *prefix;
};
/// The other variants share the fields that have no prefix.
constexpr auto ownFields = std::to_array<OwnFields>(
    {{"decode", "decode_"}, {"narrow", "narrow_"}, {"per_head_small", "small_"}});

std::string prefixOfVariant(const std::string &variant) {
  for (const OwnFields &each : ownFields)
    if (variant == each.variant)
      return each.prefix;
  return {};
}

std::string prefixOfField(const std::string &field) {
  for (const OwnFields &each : ownFields)
    if (field.starts_with(each.prefix))
      return each.prefix;
  return {};
}

Round oneOf(const std::string &field, std::initializer_list<int64_t> values) {
  Round round;
  for (const int64_t value : values)
    round.push_back({{field, value}});
  return round;
}

Round product(const Round &first, const Round &second) {
  Round round;
  for (const Tuning &a : first)
    for (const Tuning &b : second)
      round.emplace_back(a).insert(b.begin(), b.end());
  return round;
}

std::vector<Round> attentionRounds(const Spec &spec, bool cpu, bool decode) {
  std::vector<Round> rounds;
  // A decode variant's rows decide which shapes it takes, so they stay.
  if (decode) {
    rounds = {oneOf("cols", {32, 64, 96, 128, 192, 256})};
  } else if (cpu) {
    rounds = {product(oneOf("rows", {32, 64, 128}), oneOf("cols", {32, 64, 128}))};
  } else {
    const Round rows = {{{"rows", 64}, {"baton", 0}}, {{"rows", 128}}, {{"rows", 192}}};
    rounds = {product(rows, oneOf("cols", {64, 80, 96, 112, 128, 160, 176, 192})),
              {{{"baton", 0}}, {{"overlap", 0}, {"baton", 0}}, {{"query_stages", 1}}}};
  }
  if (!cpu)
    rounds.push_back(oneOf("stages", {1, 2, 3, 4}));
  if (decode || spec.layout == Layout::Packed || spec.pageSize)
    rounds.push_back(oneOf("waves", {1, 2, 4, 8, 16, 32}));
  return rounds;
}

std::vector<Round> stateRounds(bool cpu) {
  const Round unroll = oneOf("unroll", {1, 2, 4, 8});
  if (cpu)
    return {oneOf("passes", {8, 16, 32, 64, 128}), unroll};
  return {product(oneOf("rows", {1, 2, 4, 8}), oneOf("threads", {64, 128, 256})),
          oneOf("passes", {1, 2, 4, 8}), unroll, oneOf("stages", {2, 3, 4})};
}

std::vector<Round> mlaRounds(bool cpu) {
  const Round cols = oneOf("cols", {32, 48, 64, 80, 96, 128});
  if (cpu)
    return {cols};
  return {product(cols, oneOf("stages", {2, 3, 4})),
          product(oneOf("weight_stages", {1, 2, 3}), oneOf("overlap", {0, 1}))};
}

} // namespace

std::vector<Round> roundsFor(const Spec &spec, const std::string &target,
                             const std::string &variant) {
  const std::string prefix = prefixOfVariant(variant);
  const bool cpu = target == "cpu";
  std::vector<Round> rounds = spec.op == Op::Attention ? attentionRounds(spec, cpu, !prefix.empty())
                              : spec.op == Op::StateUpdate ? stateRounds(cpu)
                                                           : mlaRounds(cpu);
  for (Round &round : rounds)
    for (Tuning &change : round)
      for (const auto &[field, value] : std::exchange(change, {}))
        change[prefix + field] = value;
  return rounds;
}

Tuning ofOtherVariants(Tuning tuning, const std::string &variant) {
  std::erase_if(tuning, [&](const auto &entry) {
    return prefixOfField(entry.first) == prefixOfVariant(variant);
  });
  return tuning;
}

} // namespace lanewise::cli
