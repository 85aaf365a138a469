#include "templates/Kit/Spec/Keys.h"

#include <algorithm>

namespace lanewise {

using namespace key;

std::optional<OpForm::Fault> settleDropout(Spec &spec) {
  if (spec.stated(dropout) == KeyValue(0.0))
    spec.set(dropout, {});
  if (!hasDropout(spec))
    return {};
  if (spec[dropout] < 0 || spec[dropout] > 1)
    return {{"dropout", "must be from 0 to 1"}};
  if (spec[pageSize] || spec[kvDType] == DType::F8E4M3)
    return {{"dropout", "is for training, so it takes no page_size and no e4m3 cache"}};
  if (spec.aux.contains("dropout_seed") || spec.scalars.contains("dropout_seed"))
    return {{"dropout", "takes the tensor 'dropout_seed', so nothing else may have that name"}};
  return {};
}

std::vector<ModText> withBuiltInMasks(const Spec &spec, const lw::ModForm &mod) {
  std::vector<ModText> texts;
  const auto addSide = [&](const KeyForm &side, const std::string &test) {
    // The `&` changes no value that a launch accepts, and shows that 32 bits will do.
    if (const auto *scalar = std::get_if<std::string>(&spec.stated(side)))
      texts.push_back(
          {"window", test + "(" + *scalar + " & " + std::to_string(lw::maxExtent - 1) + ")"});
    else if (const auto *reach = std::get_if<int64_t>(&spec.stated(side)))
      texts.push_back({"window", test + std::to_string(*reach)});
  };
  if (mod.isMask) {
    if (spec[causal])
      texts.push_back({"causal", "kv <= q_pos"});
    addSide(windowLeft, "kv >= q_pos - ");
    addSide(windowRight, "kv <= q_pos + ");
  }
  if (!spec.textOf(mod).empty())
    texts.push_back({mod.key, spec.textOf(mod)});
  return texts;
}

bool mentions(const std::string &mod, const std::string &name) {
  std::string words = ",";
  bool inComment = false;
  for (const char letter : mod) {
    inComment = letter == '#' || (inComment && letter != '\n');
    words += !inComment && lw::isNameCharacter(letter) ? letter : ',';
  }
  return (words + ",").find("," + name + ",") != std::string::npos;
}

std::vector<std::string> learntTensors(const Spec &spec) {
  std::string mods;
  for (const lw::ModForm &mod : spec.op->mods->forms)
    mods += mod.isMask ? "" : spec.textOf(mod) + "\n";
  std::vector<std::string> learnt;
  for (const auto &[name, tensor] : spec.aux) {
    const bool isFloat =
        std::ranges::count(std::array{DType::F16, DType::BF16, DType::F32, DType::F64},
                           tensor.dtype) > 0;
    if (isFloat && mentions(mods, name) && !mentions(spec[frozen], name))
      learnt.push_back(name);
  }
  return learnt;
}

std::optional<OpForm::Fault> settleGradientNames(const Spec &spec) {
  for (const std::string &name : learntTensors(spec))
    if (const std::string gradient = "d_" + name;
        spec.aux.contains(gradient) || spec.scalars.contains(gradient))
      return {{"aux", "the gradient of '" + name + "' is called '" + gradient +
                          "', so nothing else may be"}};
  return {};
}

} // namespace lanewise
