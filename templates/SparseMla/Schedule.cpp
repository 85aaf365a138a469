#include "templates/SparseMla/Schedule.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

ArrayRef<std::pair<StringRef, int MlaSchedule::*>> MlaSchedule::fields() {
  using S = MlaSchedule;
  static const std::vector<std::pair<StringRef, int S::*>> table = {
      {"cols", &S::cols},
      {"stages", &S::stages},
      {"weight_stages", &S::weightStages},
      {"overlap", &S::overlap}};
  return table;
}

MlaSchedule MlaSchedule::from(DictionaryAttr attr) {
  MlaSchedule schedule;
  for (auto [key, field] : fields())
    schedule.*field = static_cast<int>(attr.getAs<IntegerAttr>(key).getInt());
  return schedule;
}

DictionaryAttr MlaSchedule::toAttribute(Builder &b) const {
  return b.getDictionaryAttr(llvm::map_to_vector(fields(), [&](auto entry) {
    return b.getNamedAttr(entry.first, b.getI32IntegerAttr(this->*entry.second));
  }));
}

std::string MlaSchedule::describe() const {
  std::string text = llvm::formatv("tile {0}x{1}", lw::planHeads, cols);
  if (stages > 1)
    text += llvm::formatv(", {0} latent stages, {1} weight stages", stages, weightStages);
  return text + (overlap ? ", softmax under the previous matmul" : "") + ", planned in ranges";
}

} // namespace lanewise
