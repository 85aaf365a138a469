#include "templates/Kit/Spec/Spec.h"

namespace lanewise {
namespace {

std::string_view slotOf(const KeyForm &key) { return key.slot.empty() ? key.name : key.slot; }

} // namespace

const KeyValue &Spec::stated(const KeyForm &key) const {
  static const KeyValue absent;
  const auto found = values.find(slotOf(key));
  return found == values.end() ? absent : found->second;
}

KeyValue Spec::resolved(const KeyForm &key) const {
  const auto *name = std::get_if<std::string>(&stated(key));
  if (!name || key.type == KeyForm::Type::Mod || key.type == KeyForm::Type::Tensors)
    return stated(key);
  if (const auto *real = std::get_if<double>(&scalars.at(*name)))
    return double{static_cast<float>(*real)};
  return std::get<int64_t>(scalars.at(*name));
}

void Spec::set(const KeyForm &key, KeyValue value) { values[slotOf(key)] = std::move(value); }

std::string Spec::textOf(const lw::ModForm &mod) const {
  return (*this)[Key<std::string>{{mod.key, KeyForm::Type::Mod}}];
}

Round oneOf(const std::string &field, std::initializer_list<int64_t> values) {
  Round round;
  for (const int64_t value : values)
    round.push_back({{field, value}});
  return round;
}

Round product(const Round &first, const Round &second) {
  Round round;
  for (const auto &a : first)
    for (const auto &b : second)
      round.emplace_back(a).insert(b.begin(), b.end());
  return round;
}

} // namespace lanewise
