// A user's statement of an operation, and what an op says of its specs. Nothing here needs LLVM, so
// a cache hit never starts it.
#pragma once

#include "dialects/Lw/ModForm.h"
#include "runtime/Artifact/Artifact.h"

#include <map>

namespace lanewise {

struct Spec;

/// A size, stride or offset: exactly `value`, or some unknown multiple of it ("?" is one of 1).
struct Extent {
  int64_t value = 1;
  bool exact = false;
};

struct AuxSpec {
  DType dtype = DType::F32;
  std::vector<Extent> shape;
  std::optional<std::vector<Extent>> strides; ///< Row-major and dense when absent.
  Extent offset{0, true};                     ///< Elements past an aligned address.
  bool strict = false;                        ///< Indexed by PyTorch's rules: no axis broadcasts.
};

/// Nothing for a key that is absent. A choice is its index, and a dtype its enumerator. Text is a
/// mod, or the name of the scalar that gives a number at launch.
using KeyValue = std::variant<std::monostate, bool, int64_t, double, std::string>;

/// One key of a spec. `compiler/Frontend` reads and writes any key from this.
struct KeyForm {
  enum class Type {
    Flag,
    Integer,
    Choice,
    DType,   ///< One of `choices`, or its fallback.
    Scale,   ///< A float, or a scalar's name.
    Side,    ///< Of a window: an integer from 0, or a scalar's name. Absent where it is open.
    Mod,     ///< One of the op's mods.
    Tensors, ///< Some of the spec's aux tensors. Their names are kept sorted, each ended by a
             ///< comma.
    Aux,     ///< These three fill the fields of their names in `Spec`.
    Scalars,
    Example, ///< It may give the sizes in `choices`.
  };

  std::string_view name;
  Type type;
  /// The value where the key is left out, from the keys before it. Null makes the key required.
  KeyValue (*fallback)(const Spec &) = nullptr;
  std::span<const std::string_view> choices;
  /// An integer runs from 1 to `most`, or is one that `accepts` takes, as `rule` says in words.
  int64_t most = 0;
  bool (*accepts)(int64_t, const Spec &) = nullptr;
  std::string_view rule;
  /// A side's place in a `[left, right]` list, where null is open. Without one, -1 is open.
  int place = -1;
  /// What it is kept under, if not its name. Ops that spell a key differently share this.
  std::string_view slot;
};

/// A key whose value is a `T`. A key that may be absent has an optional one.
template <typename T> struct Key : KeyForm {};

/// A mod's text, and the name that it has in locations.
struct ModText {
  std::string_view file;
  std::string text;
};

/// Changes of a schedule, which `lanewise tune` tries on the best of the rounds before.
using Round = std::vector<std::map<std::string, int64_t>>;

/// A variant whose overrides start with a prefix. The others share those that have none.
struct OwnFields {
  std::string_view variant, prefix;
};

struct OpForm {
  std::string_view name;                ///< In specs.
  std::string_view mnemonic;            ///< In the lw dialect.
  std::span<const KeyForm *const> keys; ///< In the order in which they are read.
  const lw::OpMods *mods = nullptr;

  struct Fault {
    std::string key; ///< Empty to blame the whole spec.
    std::string message;
  };
  /// Applies the rules that join several keys, once all are read.
  std::optional<Fault> (*settle)(Spec &) = nullptr;
  /// What a mod's region holds, where that is not just its key's text. Masks are joined by `and`.
  std::vector<ModText> (*textsOf)(const Spec &, const lw::ModForm &) = nullptr;
  /// Its sizes in a few words, where they are not those of `Keys.h`.
  std::string (*describe)(const Spec &) = nullptr;

  /// What to tune, in a variant with `ownFields` or in another. One list serves every GPU, since a
  /// target refuses what it cannot run. Null for an op that has no schedule.
  std::vector<Round> (*rounds)(const Spec &, bool onCpu, bool hasOwnFields) = nullptr;
  std::span<const OwnFields> ownFields;
};

struct Spec {
  std::string origin; ///< The name that errors start with; no part of the key.
  const OpForm *op = nullptr;
  std::map<std::string, AuxSpec> aux;
  std::map<std::string, Number> scalars;
  std::map<std::string, int64_t> example; ///< Shapes for random inputs; no part of the key.
  std::map<std::string_view, KeyValue> values;

  /// A key that names a scalar has that one's value. One that the op does not take is `T{}`.
  template <typename T> T operator[](const Key<T> &key) const {
    return std::visit([](const auto &value) { return as<T>(value); }, resolved(key));
  }

  /// As it was written; absent for a key that the op does not take.
  const KeyValue &stated(const KeyForm &key) const;
  KeyValue resolved(const KeyForm &key) const;
  void set(const KeyForm &key, KeyValue value);
  /// Empty where the mod is absent.
  std::string textOf(const lw::ModForm &mod) const;

private:
  template <typename T, typename Held> static T as(const Held &held) {
    if constexpr (std::is_same_v<T, Held>)
      return held;
    else if constexpr (!std::is_arithmetic_v<Held> || std::is_same_v<T, std::string>)
      return {};
    else if constexpr (requires { typename T::value_type; })
      return static_cast<T::value_type>(held);
    else
      return static_cast<T>(held);
  }
};

/// The rounds of one field, and of two rounds' changes together.
Round oneOf(const std::string &field, std::initializer_list<int64_t> values);
Round product(const Round &first, const Round &second);

} // namespace lanewise
