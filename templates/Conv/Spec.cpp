#include "templates/Conv/Spec.h"

namespace lanewise::ops::causal_conv {
namespace {

constexpr auto sizes = key::names("batch", "q_len", "dim");
constexpr KeyForm example{"example", KeyForm::Type::Example, key::absent, sizes};
constexpr auto keys = key::listOf(key::dtype, weightDType, width, silu, example);

std::string describe(const Spec &spec) {
  return ", width " + std::to_string(spec[width]) + (spec[silu] ? ", SiLU" : "");
}

} // namespace

extern constexpr OpForm form{
    .name = "causal_conv", .mnemonic = "causal_conv", .keys = keys, .describe = describe};

} // namespace lanewise::ops::causal_conv

namespace lanewise::ops::causal_conv_backward {

extern constexpr OpForm form{.name = "causal_conv_backward",
                             .mnemonic = "causal_conv_backward",
                             .keys = causal_conv::keys,
                             .describe = causal_conv::describe};

} // namespace lanewise::ops::causal_conv_backward
