// How a scan's tiles arrive: from a loader role that runs ahead, or by copies where they are used.
#pragma once

#include "templates/Kit/Ir/Ring.h"
#include "templates/Scan/Tiles.h"

namespace lanewise {

class ScanFeed {
public:
  /// What each buffer gets in one turn. It may get nothing, and the last ones need no entry.
  using Turn = llvm::SmallVector<std::optional<RowSource>>;

  /// The threads of a kernel that has a feed.
  static int threads(const Target &target) { return chunkThreads(target) + loaders * target.roles; }

  ScanFeed(KernelBuilder &k, int stages) : k(k), stages(k.target.roles ? stages : 1) {}

  /// Gives the buffer's index. All come before `run`.
  size_t add(int rows, int cols, mlir::Type element);

  /// Builds the rest of the kernel, of which a core is to hold `residents` blocks. `load` must call
  /// `send` with the same turns, in order, as `work` passes to `use`. With two blocks, the
  /// workers get the registers that the loaders leave.
  void run(int residents, int loaderRegisters, Emitter::Body load, Emitter::Body work);
  void send(const Turn &turn);
  void use(const Turn &turn, llvm::function_ref<void(const Vals &buffers)> body);

private:
  static constexpr int loaders = 128;

  Vals current() const;
  void fill(const Turn &turn, const Vals &into) const;

  KernelBuilder &k;
  int stages;
  Vals buffers;
  std::optional<Ring> ring;
};

} // namespace lanewise
