#include "templates/Kit/Spec/Keys.h"

namespace lanewise::ops::merge {
namespace {

constexpr auto sizes = key::names("batch", "q_heads", "q_len");
constexpr KeyForm example{"example", KeyForm::Type::Example, key::absent, sizes};
constexpr auto keys = key::listOf(key::dtype, key::headDim, example);

} // namespace

extern constexpr OpForm form{"merge", "merge", keys};

} // namespace lanewise::ops::merge
