// The normal form is itself a spec: JSON with sorted keys and every default written out.
#include "compiler/Frontend/Spec.h"

#include <nlohmann/json.hpp>

namespace lanewise {
namespace {

using Json = nlohmann::json;

Json toJson(const Extent &extent) {
  if (extent.exact)
    return extent.value;
  return extent.value == 1 ? "?" : "?*" + std::to_string(extent.value);
}

Json toJson(const std::vector<Extent> &extents) {
  Json list = Json::array();
  for (const Extent &extent : extents)
    list.push_back(toJson(extent));
  return list;
}

Json toJson(const AuxSpec &aux) {
  return {{"dtype", nameOf(aux.dtype)},
          {"shape", toJson(aux.shape)},
          {"strides", aux.strides ? toJson(*aux.strides) : Json()},
          {"offset", toJson(aux.offset)}};
}

Json sideToJson(const std::optional<int64_t> &side) { return side ? Json(*side) : Json(); }
Json modToJson(const std::string &mod) { return mod.empty() ? Json() : Json(mod); }

} // namespace

std::string normalise(const Spec &spec) {
  Json json = {{"op", "attention"},
               {"dtype", nameOf(spec.dtype)},
               {"head_dim", spec.headDim},
               {"v_head_dim", spec.vHeadDim},
               {"scale", spec.scale},
               {"layout", spec.layout == Layout::Bshd ? "bshd" : "bhsd"},
               {"causal", spec.causal},
               {"window", Json::array({sideToJson(spec.windowLeft), sideToJson(spec.windowRight)})},
               {"mask_mod", modToJson(spec.maskMod)},
               {"score_mod", modToJson(spec.scoreMod)}};
  for (const auto &[name, aux] : spec.aux)
    json["aux"][name] = toJson(aux);
  for (const auto &[name, fallback] : spec.scalars)
    json["scalars"][name] = std::visit([](auto value) { return Json(value); }, fallback);
  // A spec built in C++ may hold bytes that are not UTF-8, but a valid one only in a comment.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

} // namespace lanewise
