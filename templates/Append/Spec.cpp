#include "templates/Append/Spec.h"

namespace lanewise::ops::append {
namespace {

using namespace key;

constexpr auto keys = listOf(dtype, headDim, vHeadDim, layout, pageSize, kvDType, rotary, example);

std::optional<OpForm::Fault> settle(Spec &spec) {
  if (spec[layout] == Layout::Packed && !spec[pageSize])
    return {{"layout", "a packed append needs 'page_size'"}};
  if (spec[rotary] && spec[headDim] < lw::rotaryStep)
    return {{"rotary", "needs a head_dim of at least " + std::to_string(lw::rotaryStep)}};
  return {};
}

} // namespace

constexpr OpForm form{.name = "append", .mnemonic = "append", .keys = keys, .settle = settle};

} // namespace lanewise::ops::append
