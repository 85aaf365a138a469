// A team of lanes takes one token of one key head, and each lane some runs of its channels.
#include "templates/Kit/Ir/Vectors.h"
#include "templates/Scan/Kernels.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr int run = 8;

/// Whole teams take part, with or without a token.
void sumGroup(const Chunk &first, const Val &token, int team, Part part, const std::string &name) {
  KernelBuilder &k = first.k;
  const Scan &scan = first.scan;
  const Val keyHead = scan.keyHead(k, first.head), member = k.threadId() % team;
  const auto at = [&](const std::string &tensor, const Val &col) {
    return first.address(scan.tensor(tensor, scan.dtype, scan.keyDim), keyHead, token) +
           (col * tile::bytesOf(scan.dtype)).u64();
  };
  const auto forEachRun = [&](function_ref<void(const Val &, const Vals &)> body) {
    k.forRange(
        select(first.has(token), member * run, scan.keyDim), scan.keyDim, team * run, [&](Val col) {
          std::vector<Var> sums(run, k.f32(0));
          k.forRange(k.i32(0), k.intArgument(scan.group), 1, [&](const Val &head) {
            const Val address = first.address(part, token, col) + head.u64() * scan.bytesOfRecord();
            for (auto [sum, term] : llvm::zip_equal(sums, readFloats(k, address, scan.dtype, run)))
              sum = sum + term;
          });
          body(col, Vals(sums.begin(), sums.end()));
        });
  };

  Var along = k.f32(0), squares = k.f32(0);
  if (scan.normalises) {
    forEachRun([&](const Val &col, const Vals &sums) {
      for (auto [sum, x] : llvm::zip_equal(sums, readFloats(k, at(name, col), scan.dtype, run)))
        along = fma(sum, x, along), squares = fma(x, x, squares);
    });
    for (int bit = 1; bit < team; bit *= 2)
      for (Var *total : {&along, &squares})
        *total = *total + k.shuffle(*total, k.threadId() ^ bit);
  }
  const Val share = along / (squares + normEpsilon);
  forEachRun([&](const Val &col, Vals sums) {
    if (scan.normalises)
      for (auto [sum, x] : llvm::zip_equal(sums, readFloats(k, at(name, col), scan.dtype, run)))
        sum = sum - x * share;
    writeFloats(k, at("d_" + name, col), scan.dtype, sums);
  });
}

} // namespace

void buildGroupSums(ModuleOp variant, const Scan &scan) {
  const int lanes = scan.target.lanes, threads = lanes == 1 ? 1 : 256;
  const int team = std::min<int>(lanes, llvm::bit_ceil<unsigned>(scan.keyDim / run));
  const int atOnce = std::min(threads / team, chunkSize);
  const int tokens = lanes == 1 ? chunkSize : atOnce, blocks = chunkSize / tokens;
  KernelBuilder k(
      variant, "scan_group_sums", scan.target, atOnce * team,
      llvm::formatv("{0} * {1} * q.size[2] * {2}", needsGroupSums(scan), scan.slots, blocks));
  const Val keyHeads = k.intArgument("q.size[2]"), pair = k.blockId() / blocks;
  scan.inSlot(k, pair / keyHeads, [&](const ScanRow &row, const Val &index) {
    const Chunk first(k, scan, row, index, pair % keyHeads * k.intArgument(scan.group));
    k.forRange(k.i32(0), tokens, atOnce, [&](const Val &done) {
      const Val token = k.blockId() % blocks * tokens + done + k.threadId() / team;
      sumGroup(first, token, team, Part::DQueries, "q");
      sumGroup(first, token, team, Part::DKeys, "k");
    });
  });
}

} // namespace lanewise
