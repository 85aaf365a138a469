// The mods that an op has, and the names that each sees, as data. Nothing here needs LLVM.
#pragma once

#include "dialects/Lw/Limits.h"

namespace lanewise::lw {

/// A set of the axes that a value varies with, one bit each.
using Axes = unsigned;
enum Axis : Axes { BatchAxis = 1, HeadAxis = 2, QueryAxis = 4, LaneAxis = 8, EveryAxis = 15 };

struct ModForm {
  std::string_view key;    ///< In specs.
  std::string_view region; ///< In IR.
  std::string_view title;  ///< In errors.
  /// Its region's arguments are the op's integers, then these.
  std::span<const std::string_view> floats;
  bool isMask = false; ///< Its value is then a boolean, and otherwise a float.
};

constexpr size_t positionNames = 4;

struct OpMods {
  std::span<const ModForm> forms; ///< In the order of the op's regions.
  /// The built-in names. The first are integers, one for each of `axes`, and the first
  /// `positionNames` of those are a position, which ends with the lanes' axis.
  std::span<const std::string_view> names;
  std::span<const Axes> axes;
  /// The op's own tensors and scalars, whose names a spec cannot declare.
  std::span<const std::string_view> arguments;
  bool lanesCountUp = true; ///< False where neighbouring lanes may hold any keys.

  std::span<const std::string_view> integers() const { return names.first(axes.size()); }

  /// The mod that has the float `name`, if any has.
  const ModForm *ownerOf(std::string_view name) const {
    const auto found = std::ranges::find_if(
        forms, [&](const ModForm &form) { return isAmong(name, form.floats); });
    return found == forms.end() ? nullptr : &*found;
  }
};

/// The block arguments of a mod over scores, in order. Only a score mod has the last.
enum ModArg : unsigned { B, H, Q, Kv, QLen, KvLen, QStart, KvStart, Score };

inline constexpr auto scoreNames = std::to_array<std::string_view>(
    {"b", "h", "q", "kv", "q_len", "kv_len", "q_start", "kv_start", "score", "q_pos", "inf"});
/// The lengths and starts belong to a batch row.
inline constexpr std::array<Axes, Score> scoreAxes = {BatchAxis, HeadAxis,  QueryAxis, LaneAxis,
                                                      BatchAxis, BatchAxis, BatchAxis, BatchAxis};
inline constexpr ModForm maskMod{"mask_mod", "mask", "a mask mod", {}, /*isMask=*/true};
inline constexpr ModForm scoreMod{"score_mod", "score", "a score mod",
                                  std::span(scoreNames).subspan(Score, 1)};

/// Why an aux tensor or scalar cannot have this name, as words to follow the name.
inline std::optional<std::string> faultOfName(std::string_view name, const OpMods &taken) {
  if (name.empty() || isDigit(name[0]) || !std::all_of(name.begin(), name.end(), isNameCharacter))
    return "is not an identifier of ASCII letters, digits and '_'";
  if (name.size() > maxNameLength)
    return "is longer than " + std::to_string(maxNameLength) + " characters";
  if (isAmong(name, taken.names))
    return "is reserved: it is a built-in name of mods";
  if (isAmong(name, keywords))
    return "is reserved: it is a keyword";
  if (isAmong(name, taken.arguments))
    return "is reserved: it is an argument of the op";
  return std::nullopt;
}

} // namespace lanewise::lw
