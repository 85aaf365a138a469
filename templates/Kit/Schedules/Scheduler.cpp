#include "templates/Kit/Schedules/Scheduler.h"

#include "dialects/Tile/SharedMemory.h"

using namespace mlir;

namespace lanewise {

LogicalResult Scheduler::readOverrides(ArrayRef<StringRef> fields, std::span<const OwnFields> own) {
  const auto prefixes =
      llvm::map_to_vector(own, [](const OwnFields &each) { return StringRef(each.prefix); });
  for (const std::string &entry : overrides) {
    const auto [name, value] = StringRef(entry).split('=');
    StringRef field = name;
    for (const StringRef prefix : prefixes)
      if (field.consume_front(prefix))
        break;
    if (!llvm::is_contained(fields, field))
      return refuse() << "unknown name '" << name << "'; the names are " << llvm::join(fields, ", ")
                      << (prefixes.empty() ? "" : ", and each after ")
                      << llvm::join(prefixes, " or ");
    uint16_t number = 0;
    if (value.getAsInteger(10, number))
      return refuse() << name << " cannot be '" << value << "'";
    forced[name.str()] = number;
  }
  return success();
}

int64_t Scheduler::sharedBytesOf(function_ref<void(KernelBuilder &)> allocate) const {
  const OwningOpRef<ModuleOp> sketch = ModuleOp::create(op->getLoc());
  KernelBuilder k(*sketch, "sketch", target, 1, "0");
  allocate(k);
  return tile::sharedBytesOf(*sketch.get().getOps<func::FuncOp>().begin(), target.lanes);
}

LogicalResult Scheduler::requireMatmul(Type dtype) const {
  if (target.halfMatmul && dtype.isF32())
    return emitError(op->getLoc())
           << "dtype f32 runs only on the cpu target; " << target.name << " takes f16 and bf16";
  return success();
}

} // namespace lanewise
