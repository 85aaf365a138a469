// An op lists the candidates for each variant, best first. The scheduler fixes what the user has
// forced, passes over those that are illegal or too large, and takes the first that is left.
#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Ir/KernelBuilder.h"
#include "templates/Kit/Schedules/Schedule.h"
#include "templates/Kit/Spec/Spec.h"

namespace lanewise {

class Scheduler {
public:
  /// Each override is "name=value".
  Scheduler(mlir::Operation *op, const Target &target, llvm::ArrayRef<std::string> overrides)
      : target(target), op(op), overrides(overrides) {}

  /// Comes first. Requires each override to be a field of `S`, alone or after one of the prefixes.
  template <typename S> mlir::LogicalResult allow(std::span<const OwnFields> own = {}) {
    return readOverrides(llvm::to_vector(llvm::make_first_range(S::fields())), own);
  }

  bool isForced(const llvm::Twine &field) const { return forced.contains(field.str()); }
  int forcedOr(const llvm::Twine &field, int chosen) const {
    return isForced(field) ? forced.at(field.str()) : chosen;
  }
  /// Sets each field of `schedule` whose name, after `prefix`, is an override.
  template <typename S> void force(S &schedule, llvm::StringRef prefix = "") const {
    for (auto [name, field] : S::fields())
      schedule.*field = forcedOr(prefix + name, schedule.*field);
  }

  /// `faultOf` says why a candidate is illegal, or gives "". `sketch` makes the buffers that its
  /// kernel would and the tiles that a thread holds at once, and gives the registers that the
  /// thread has, or 0 for all. Both are counted from that IR. One that spills is taken only if all
  /// do. If none is left, it emits an error.
  template <typename S>
  mlir::FailureOr<S>
  choose(const std::vector<S> &candidates, llvm::function_ref<std::string(const S &)> faultOf,
         llvm::function_ref<int(KernelBuilder &, const S &)> sketch = nullptr) const {
    std::string fault;
    int64_t least = 0;
    const S *spilling = nullptr;
    for (const S &candidate : candidates) {
      if (const std::string found = faultOf(candidate); !found.empty()) {
        fault = fault.empty() ? found : fault;
        continue;
      }
      const Needs needs = sketch ? needsOf(candidate.on(target),
                                           [&](KernelBuilder &k) { return sketch(k, candidate); })
                                 : Needs();
      if (needs.sharedBytes > target.sharedBytes)
        least = least == 0 ? needs.sharedBytes : std::min(least, needs.sharedBytes);
      else if (!needs.spills)
        return candidate;
      else if (!spilling)
        spilling = &candidate;
    }
    if (spilling)
      return *spilling;
    if (least == 0)
      return refuse() << fault;
    return refuse() << "the tiles need " << least << " bytes of shared memory, but " << target.name
                    << " has " << target.sharedBytes;
  }

  /// Adds a variant. A launch tries their guards in this order.
  template <typename S> void add(const S &schedule) {
    mlir::Builder b(op);
    variants.push_back(toAttribute(b, schedule));
  }

  /// Fails unless the target's matmul takes `dtype`.
  mlir::LogicalResult requireMatmul(mlir::Type dtype) const;

  const Target &target;
  llvm::SmallVector<mlir::Attribute> variants;

private:
  mlir::InFlightDiagnostic refuse() const { return mlir::emitError(op->getLoc(), "schedule: "); }
  mlir::LogicalResult readOverrides(llvm::ArrayRef<llvm::StringRef> fields,
                                    std::span<const OwnFields> own);
  struct Needs {
    int64_t sharedBytes = 0;
    bool spills = false;
  };
  Needs needsOf(const Target &seen, llvm::function_ref<int(KernelBuilder &)> sketch) const;

  mlir::Operation *op;
  llvm::ArrayRef<std::string> overrides;
  std::map<std::string, int> forced;
};

} // namespace lanewise
