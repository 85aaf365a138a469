#include "templates/Kit/Spec/Keys.h"

namespace lanewise::ops::cache_write {
namespace {

constexpr auto sizes = key::names("kv_heads", "q_len");
constexpr KeyForm example{"example", KeyForm::Type::Example, key::absent, sizes};
constexpr auto keys = key::listOf(key::dtype, key::headDim, key::vHeadDim, key::kvDType, example);

} // namespace

extern constexpr OpForm form{"cache_write", "cache_write", keys};

} // namespace lanewise::ops::cache_write
