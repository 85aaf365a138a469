// Refuses an aux tensor that is too short for an index. Each check names a position that the launch
// has, at which the mod's result rests on a load out of range, so a refusal is never a guess.
#pragma once

#include "templates/Kit/Signature/Witness.h"

namespace lanewise::rules {

/// The leading arguments of an op's mods, and when a launch has that position.
struct Position {
  std::vector<Known> names;
  Formula exists = "1";
};

struct NamedMod {
  const char *key;
  mlir::Region *region;
  mlir::Region *mask = nullptr; ///< The mod counts only where this holds.
};

/// An op's mods, and the positions to try them at: those that assume least come first.
struct Survey {
  std::vector<NamedMod> mods;
  std::span<const std::string_view> names;
  Formula hasWork;
  std::vector<Position> positions;
};

Formula sizeOf(const char *tensor, int axis);
Formula lastOf(const Formula &count);
Formula allPositive(std::initializer_list<Formula> counts);

/// The last row and head, and if `length` is known, then also the last query where `whole` holds.
void addQueries(Survey &survey, const Formula &batch, const Formula &heads, const Known &length,
                const Formula &whole);

void requireCoverage(Signature &signature, const Survey &survey);

} // namespace lanewise::rules
