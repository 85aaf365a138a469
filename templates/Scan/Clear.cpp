#include "templates/Scan/Kernels.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

void buildScanClear(ModuleOp variant, const Scan &scan, ArrayRef<lw::AuxOp> learnt) {
  const int threads = scan.target.lanes == 1 ? 1 : 256;
  KernelBuilder k(variant, "scan_clear", scan.target, threads,
                  learnt.empty() ? "cu_seqlens.given ? cores : 0" : "cores");
  const Val own = (k.blockId() * threads + k.threadId()).u64();
  const Val all = (k.blockCount() * threads).u64();
  for (lw::AuxOp aux : learnt) {
    const std::string name = "d_" + aux.getSymName().str();
    Formula count = "1";
    for (size_t axis = 0; axis < aux.getShape().size(); ++axis)
      count += llvm::formatv(" * {0}.size[{1}]", name, axis);
    k.forRange(own, k.wideArgument(count), all,
               [&](Val at) { k.write(k.wideArgument(name + ".address") + at * 4, k.f32(0)); });
  }

  std::vector<RowTensor> results = {
      scan.tensor(scan.backward ? "d_v" : "out", scan.dtype, scan.valueDim)};
  if (scan.backward)
    results.insert(results.end(), {scan.tensor("d_q", scan.dtype, scan.keyDim),
                                   scan.tensor("d_k", scan.dtype, scan.keyDim),
                                   scan.tensor("d_beta", scan.betaType, 1)});
  if (scan.backward && scan.decays)
    results.push_back(scan.tensor("d_g", scan.gType, scan.byChannel ? scan.keyDim : 1));
  if (scan.backward && scan.takesZ)
    results.push_back(scan.tensor("d_z", scan.dtype, scan.valueDim));
  k.when(k.intArgument("cu_seqlens.given") != 0, [&] {
    const Val tokens = k.intArgument(scan.tokens);
    const auto offset = [&](const Val &row) {
      return k.read(entryAddress(k, "cu_seqlens", row), k.getI32Type());
    };
    const Val before = clamp(offset(k.i32(0)), 0, tokens);
    const Val used = clamp(offset(k.intArgument(scan.rows)), before, tokens) - before;
    for (const RowTensor &tensor : results)
      k.forRange(k.blockId(), tokens - used, k.blockCount(), [&](Val spare) {
        const Val token = select(spare < before, spare, spare + used);
        const Val count = k.wideArgument(tensor.heads()) * tensor.cols;
        k.forRange(k.threadId().u64(), count, threads, [&](Val at) {
          const Val start = tensor.address(k, k.i32(0), (at / tensor.cols).i32(), token);
          const int bytes = tile::bytesOf(tensor.element);
          k.write(start + at % tensor.cols * bytes, k.constant(k.getIntegerType(8 * bytes), 0));
        });
      });
  });
}

} // namespace lanewise
