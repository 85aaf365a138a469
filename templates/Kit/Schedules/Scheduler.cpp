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

Scheduler::Needs Scheduler::needsOf(const Target &seen,
                                    function_ref<int(KernelBuilder &)> sketch) const {
  const OwningOpRef<ModuleOp> module = ModuleOp::create(op->getLoc());
  KernelBuilder k(*module, "sketch", seen, 1, "0");
  const int registers = sketch(k);
  func::FuncOp kernel = *module.get().getOps<func::FuncOp>().begin();
  int bytes = 24 * 4; // For addresses, counters and what each row keeps.
  for (Operation &each : kernel.getOps())
    for (const Type type : each.getResultTypes())
      if (isa<RankedTensorType>(type) && tile::encodingOf(type))
        bytes +=
            tile::encodingOf(type).getLayout().valueCount() * tile::bytesOf(tile::elementOf(type));
  return {tile::sharedBytesOf(kernel, target.lanes), registers > 0 && bytes > 4 * registers};
}

LogicalResult Scheduler::requireMatmul(Type dtype) const {
  if (target.halfMatmul && dtype.isF32())
    return emitError(op->getLoc())
           << "dtype f32 runs only on the cpu target; " << target.name << " takes f16 and bf16";
  return success();
}

} // namespace lanewise
