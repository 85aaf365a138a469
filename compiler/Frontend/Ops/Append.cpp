#include "compiler/Frontend/Keys.h"
#include "compiler/Frontend/Ops/OpForm.h"
#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

namespace lanewise::frontend {
namespace {

constexpr auto keys =
    std::to_array<std::string_view>({"op", "dtype", "head_dim", "v_head_dim", "layout", "page_size",
                                     "kv_dtype", "rotary", "example"});
constexpr auto rotaries = std::to_array<std::string_view>({"interleaved", "halves"});

void read(const JsonField &root, Spec &spec) {
  readRows(root, spec);
  readCache(root, spec);
  if (spec.layout == Layout::Packed && !spec.pageSize)
    root.require("layout").fail("a packed append needs 'page_size'");
  if (const auto rotary = root.find("rotary")) {
    rotary->requireOneOf(rotaries);
    spec.rotary = rotary->string() == "halves" ? Rotary::Halves : Rotary::Interleaved;
    if (spec.headDim < lw::rotaryStep)
      rotary->fail("needs a head_dim of at least " + std::to_string(lw::rotaryStep));
  }
  readExample(root, sequenceSizes, spec);
}

void write(const Spec &spec, nlohmann::json &json) {
  writeRows(spec, json);
  writeCache(spec, json);
  json["rotary"] = nullptr;
  if (spec.rotary != Rotary::None)
    json["rotary"] = spec.rotary == Rotary::Halves ? "halves" : "interleaved";
}

} // namespace

constexpr OpForm appendForm{Op::Append, "append", keys, read, write};

} // namespace lanewise::frontend
