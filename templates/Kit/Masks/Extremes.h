// The least and the greatest of many integers.
#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

struct Ends {
  Val least, greatest;
};

/// Collects ends. Until it has some, the least is above the greatest.
class Extremes {
public:
  Extremes(KernelBuilder &k, mlir::Type type);

  void include(const Ends &more);
  void include(const Val &value) { include(Ends{value, value}); }
  Ends ends() const { return {least, greatest}; }
  /// Over all the lanes, which all take part.
  Ends ofAllLanes(KernelBuilder &k) const;

private:
  Var least, greatest;
};

/// Runs `body` for each index below `count` in some lane, and maybe for a few more past it.
void dealToLanes(KernelBuilder &k, int count, llvm::function_ref<void(Val)> body);

/// Runs `body`, in this thread, at each point of a box whose sides are short and not empty.
void forEachIn(KernelBuilder &k, llvm::ArrayRef<Ends> box,
               llvm::function_ref<void(const Vals &)> body);

} // namespace lanewise
