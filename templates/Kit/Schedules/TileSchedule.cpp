#include "templates/Kit/Schedules/TileSchedule.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

ArrayRef<std::pair<StringRef, int TileSchedule::*>> TileSchedule::fields() {
  using S = TileSchedule;
  static const std::vector<std::pair<StringRef, int S::*>> table = {
      {"rows", &S::rows},
      {"cols", &S::cols},
      {"stages", &S::stages},
      {"query_stages", &S::queryStages},
      {"aux_stages", &S::auxStages},
      {"loaders", &S::loaders},
      {"overlap", &S::overlap},
      {"baton", &S::baton},
      {"staging", &S::staging},
      {"aux_boxes", &S::auxBoxes},
      {"short_tanh", &S::shortTanh},
      {"ramp", &S::ramp},
      {"backwards", &S::backwards},
      {"swap", &S::swap},
      {"waves", &S::waves}};
  return table;
}

TileSchedule TileSchedule::from(DictionaryAttr attr) {
  TileSchedule schedule;
  schedule.name = attr.getAs<StringAttr>("name").str();
  schedule.guard = attr.getAs<StringAttr>("guard").str();
  schedule.staged = attr.getAs<DenseI32ArrayAttr>("staged").asArrayRef().vec();
  for (auto [key, field] : fields())
    schedule.*field = static_cast<int>(attr.getAs<IntegerAttr>(key).getInt());
  return schedule;
}

DictionaryAttr TileSchedule::toAttribute(Builder &b) const {
  SmallVector<NamedAttribute> entries = {{"name", b.getStringAttr(name)},
                                         {"guard", b.getStringAttr(guard)},
                                         {"staged", b.getDenseI32ArrayAttr(staged)}};
  for (auto [key, field] : fields())
    entries.emplace_back(key, b.getI32IntegerAttr(this->*field));
  return b.getDictionaryAttr(entries);
}

std::string TileSchedule::describe() const {
  std::string text = llvm::formatv("tile {0}x{1}", rows, cols);
  if (loaders > 0)
    text += llvm::formatv(", {0} K/V stages, {1} Q stages, {2} loading threads", stages,
                          queryStages, loaders);
  if (overlap)
    text += ", softmax under the next matmul";
  if (baton)
    text += ", groups in rotation";
  if (swap)
    text += ", operands swapped";
  if (planned())
    text += ", heads packed, planned";
  if (!staged.empty())
    text += llvm::formatv(", {0} aux loads as tiles{1}", staged.size(), auxBoxes ? " by TMA" : "");
  return text;
}

RegisterSplit splitRegisters(const TileSchedule &schedule, const Target &target, bool sweeps) {
  const int groups = schedule.groups(target);
  if (!target.movesRegisters || groups == 1)
    return {};
  if (groups == 3)
    return sweeps ? RegisterSplit{152, 56} : RegisterSplit{160, 32};
  return schedule.loaders > target.lanes || schedule.planned() || sweeps ? RegisterSplit{224, 56}
                                                                         : RegisterSplit{232, 40};
}

} // namespace lanewise
