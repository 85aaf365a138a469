#include "compiler/Frontend/Mod.h"

namespace lanewise::frontend {
namespace {

/// An op's names start with the arguments of its regions.
constexpr std::span<const std::string_view> attention = lw::attentionModNames;
constexpr std::span<const std::string_view> state = lw::stateModNames;

/// By ModKind.
constexpr auto forms = std::to_array<ModForm>(
    {{"mask_mod", "a mask mod", &lw::attentionNames, attention.first(8), {}, ModType::Bool},
     {"score_mod", "a score mod", &lw::attentionNames, attention.first(8), attention.subspan(8, 1),
      ModType::Float},
     {"dt_mod", "a dt mod", &lw::stateNames, state.first(4), state.subspan(4, 1), ModType::Float},
     {"gate_mod", "a gate mod", &lw::stateNames, state.first(4), state.subspan(5, 2),
      ModType::Float}});

} // namespace

const ModForm &formOf(ModKind kind) { return forms.at(static_cast<size_t>(kind)); }

const ModForm *siblingWith(ModKind kind, std::string_view name) {
  for (const ModForm &form : forms)
    if (form.op == formOf(kind).op && lw::isAmong(name, form.floats))
      return &form;
  return nullptr;
}

} // namespace lanewise::frontend
