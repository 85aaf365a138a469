// The keys that several ops take. docs/spec.md says what each means.
#pragma once

#include "templates/Kit/Spec/Spec.h"

#include <cmath>

namespace lanewise {

enum class Layout { Bhsd, Bshd, Packed };

} // namespace lanewise

namespace lanewise::key {

using Type = KeyForm::Type;

// Fallbacks.
inline KeyValue absent(const Spec &) { return {}; }
template <const auto &Other> KeyValue sameAs(const Spec &spec) { return spec.stated(Other); }
template <auto Value> KeyValue always(const Spec &) {
  if constexpr (std::is_same_v<decltype(Value), bool>)
    return Value;
  else
    return static_cast<int64_t>(Value);
}

template <typename... Text> constexpr auto names(Text... text) {
  return std::array{std::string_view(text)...};
}
template <typename... Keys> constexpr auto listOf(const Keys &...keys) {
  return std::array{static_cast<const KeyForm *>(&keys)...};
}

inline constexpr auto floatTypes = names("f16", "bf16", "f32");
inline constexpr auto cacheTypes = names("e4m3");
inline constexpr auto layouts = names("bhsd", "bshd", "packed");
inline constexpr auto sequenceSizes = names("batch", "q_heads", "kv_heads", "q_len", "kv_len");

constexpr bool isHeadDim(int64_t dim, const Spec &) { return lw::isHeadDim(dim); }

inline constexpr Key<DType> dtype{{.name = "dtype", .type = Type::DType, .choices = floatTypes}};
inline constexpr Key<DType> kvDType{{"kv_dtype", Type::DType, sameAs<dtype>, cacheTypes}};
inline constexpr Key<DType> qDType{{"q_dtype", Type::DType, sameAs<dtype>, cacheTypes}};
inline constexpr Key<std::optional<int>> scaleBlock{
    {.name = "scale_block",
     .type = Type::Integer,
     .fallback = absent,
     .accepts = [](int64_t tokens, const Spec &) { return lw::isScaleBlock(tokens); },
     .rule = lw::scaleBlockRule}};
inline constexpr Key<int> headDim{
    {.name = "head_dim", .type = Type::Integer, .accepts = isHeadDim, .rule = lw::headDimRule}};
inline constexpr Key<int> vHeadDim{{.name = "v_head_dim",
                                    .type = Type::Integer,
                                    .fallback = sameAs<headDim>,
                                    .accepts = isHeadDim,
                                    .rule = lw::headDimRule}};
inline constexpr Key<Layout> layout{{"layout", Type::Choice, always<Layout::Bhsd>, layouts}};
inline constexpr Key<std::optional<int>> pageSize{
    {.name = "page_size", .type = Type::Integer, .fallback = absent, .most = lw::maxPageSize}};

inline KeyValue overRootOfHeadDim(const Spec &spec) { return 1 / std::sqrt(spec[headDim]); }

inline constexpr Key<double> scale{{"scale", Type::Scale, overRootOfHeadDim}};
inline constexpr Key<double> dropout{{"dropout", Type::Scale, absent}};
inline constexpr Key<bool> deterministic{{"deterministic", Type::Flag, always<false>}};
inline constexpr Key<std::string> frozen{{"frozen", Type::Tensors, absent}};
inline constexpr Key<bool> causal{{"causal", Type::Flag, always<false>}};
inline constexpr Key<std::optional<int64_t>> windowLeft{
    {.name = "window", .type = Type::Side, .fallback = absent, .place = 0, .slot = "left"}};
inline constexpr Key<std::optional<int64_t>> windowRight{
    {.name = "window", .type = Type::Side, .fallback = absent, .place = 1, .slot = "right"}};

inline constexpr Key<std::string> maskMod{{lw::maskMod.key, Type::Mod, absent}};
inline constexpr Key<std::string> scoreMod{{lw::scoreMod.key, Type::Mod, absent}};
inline constexpr KeyForm aux{"aux", Type::Aux, absent}, scalars{"scalars", Type::Scalars, absent};
inline constexpr KeyForm example{"example", Type::Example, absent, sequenceSizes};

} // namespace lanewise::key

namespace lanewise {

/// Whether Q, K and V are all of e4m3.
inline bool isFp8(const Spec &spec) { return spec[key::qDType] == DType::F8E4M3; }

inline bool hasDropout(const Spec &spec) {
  return !std::holds_alternative<std::monostate>(spec.stated(key::dropout));
}
std::optional<OpForm::Fault> settleDropout(Spec &spec);

/// The built-in masks, as the mods that they are shorthand for, come before the user's.
std::vector<ModText> withBuiltInMasks(const Spec &spec, const lw::ModForm &mod);

/// Whether a mod's text has a name, outside its comments.
bool mentions(const std::string &mod, const std::string &name);

/// The float tensors that a mod other than a mask reads and that are not frozen, in order.
std::vector<std::string> learntTensors(const Spec &spec);
std::optional<OpForm::Fault> settleGradientNames(const Spec &spec);

} // namespace lanewise
