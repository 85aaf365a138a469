// The kernels that stream rows, before and after the strips.
#include "templates/AttentionBackward/QuerySums.h"
#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Ir/RowGrid.h"
#include "templates/Kit/Ir/Settings.h"
#include "templates/Kit/Ir/Vectors.h"
#include "templates/Kit/Softmax/OnlineSoftmax.h"

#include <numeric>

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise::backward {
namespace {

/// The elements of a row that a lane takes at once.
constexpr int run = 8;

RowGrid gridFor(const Target &target, int cols) {
  return {target, std::min(target.lanes, static_cast<int>(llvm::bit_ceil<unsigned>(cols / run)))};
}

/// Enough blocks for the rows, and for a loop over as many words.
Formula blocksFor(const RowGrid &grid, const Formula &rows, const Formula &words) {
  return formatv("max({0}, min(ceildiv({1}, 4096), 16 * cores))", grid.blocks(rows), words);
}

/// Shares `count` indices among all the threads, in runs that a block has to itself.
void forEachIndex(KernelBuilder &k, int threads, const Formula &count,
                  function_ref<void(const Val &)> body) {
  constexpr int length = 1024;
  const Val end = k.wideArgument(count);
  k.forRange(k.blockId().u64() * length, end, k.blockCount().u64() * length, [&](const Val &first) {
    k.forRange(first + k.threadId().u64(), min(first + length, end), threads, body);
  });
}

/// One row of a tensor, and the lanes that share it.
class Team {
public:
  Team(KernelBuilder &k, const Plan &plan, const RowGrid &grid, const RowTensor &like,
       const Val &row, const std::string &offsets)
      : k(k), lanes(grid.lanes), inside(k.flag(true)) {
    const Val tokens = k.intArgument(like.tokens()), heads = k.intArgument(like.heads()),
              slice = row / tokens;
    token = row - slice * tokens, batch = slice / heads, head = slice - batch * heads;
    if (plan.tensors.geometry.packed()) {
      const auto offset = [&](const Val &index) {
        return k.read(entryAddress(k, offsets, index), k.getI32Type());
      };
      inside = (token >= offset(k.i32(0))) &
               (token < offset(k.intArgument(plan.tensors.sequences.count())));
    }
  }

  Val in(const RowTensor &tensor, const Operand &col = 0) const {
    return tensor.address(k, batch, head, token) +
           ((k.i32(0) + col) * tile::bytesOf(tensor.element)).u64();
  }
  void forEachRun(int cols, function_ref<void(const Val &)> body) const {
    k.forRange(k.threadId() % lanes * run, cols, lanes * run, body);
  }

  KernelBuilder &k;
  int lanes;
  Val batch, head, token;
  Val inside; ///< False for a packed token that belongs to no sequence.
};

/// A query that sees no key has a delta of 0, whatever its LSE's gradient is.
void writeDelta(KernelBuilder &k, const Plan &plan, const Team &team, const Val &row,
                const Val &live, int slice) {
  const int first = slice * plan.width;
  Var sum = k.f32(0), lse = k.f32(minusInfinity), dLse = k.f32(0);
  k.when(live & team.inside, [&] {
    lse = k.read(team.in(plan.tensors.lse), k.getF32Type());
    if (slice == 0)
      dLse = k.readIf(k.intArgument("d_lse.given") != 0, team.in(plan.dLse), dLse);
    team.forEachRun(std::min(plan.width, plan.dOut.cols - first), [&](const Val &col) {
      const auto read = [&](const RowTensor &tensor) {
        return readFloats(k, team.in(tensor, col + first), tensor.element, run);
      };
      const Vals outputs = read(plan.tensors.out), gradients = read(plan.dOut);
      Val part = k.f32(0);
      for (auto [x, y] : llvm::zip_equal(outputs, gradients))
        part = fma(x, y, part);
      sum = sum + part;
    });
  });
  for (int bit = 1; bit < team.lanes; bit *= 2)
    sum = sum + k.shuffle(sum, k.threadId() ^ bit);
  k.when(live & (k.threadId() % team.lanes == 0), [&] {
    k.write(plan.deltaAt(k, row.u64(), k.i32(slice)),
            select(lse == minusInfinity, 0.0, sum - dLse + lse * 0.0));
  });
}

/// Over all the slices of V.
Val deltaOf(KernelBuilder &k, const Plan &plan, const Val &row) {
  Val sum = k.fetch(plan.deltaAt(k, row, k.i32(0)), k.getF32Type());
  for (int slice = 1; slice < plan.valueSlices; ++slice)
    sum = sum + k.fetch(plan.deltaAt(k, row, k.i32(slice)), k.getF32Type());
  return sum;
}

/// A NaN in a query's delta reaches its dQ even where no strip met it, as after a faulty length.
void roundQueries(KernelBuilder &k, const Plan &plan, const Team &team, const Val &row) {
  const Val scale = Scale(plan.op.getScale()).value(k);
  const Val poison = deltaOf(k, plan, row.u64()) * 0.0;
  team.forEachRun(plan.dQ.cols, [&](const Val &col) {
    const Val half = plan.halves > 1 ? col / plan.depth : k.i32(0);
    Vals values = QuerySums::read(k, plan, row + half * k.intArgument(rowsOf(plan.dQ)),
                                  col - half * plan.depth);
    for (Val &value : values)
      value = fma(value, scale, poison);
    writeFloats(k, team.in(plan.dQ, col), plan.dQ.element, values);
  });
}

/// Where the strips have written dK and dV themselves, only the tokens of no sequence are left.
void roundKeys(KernelBuilder &k, const Plan &plan, const Team &team, const Val &row) {
  for (const auto &[tensor, sums, cols] : {std::tuple{&plan.dK, plan.keySums, plan.keyCols},
                                           {&plan.dV, plan.valueSums, plan.valueCols}})
    team.forEachRun(tensor->cols, [&](const Val &col) {
      const auto write = [&](const Vals &values) {
        writeFloats(k, team.in(*tensor, col), tensor->element, values);
      };
      const Val address = k.wideArgument(sums) + (row.u64() * cols + col.u64()) * 4;
      k.when(
          k.intArgument(plan.summed) != 0,
          [&] { write(toFloats(fetchVectors(k, address, k.getF32Type(), run))); },
          [&] { k.when(!team.inside, [&] { write(Vals(run, k.f32(0))); }); });
    });
}

void roundLimbs(KernelBuilder &k, const Plan::Learnt &tensor, const Val &index) {
  const Val address = k.wideArgument("d_" + tensor.name + ".address") + index * 4;
  Val sum = k.f32(0);
  for (int limb = 0; limb < limbs; ++limb)
    sum = sum +
          k.fetch(k.wideArgument(tensor.limbs) + (index * limbs + limb) * 8, k.getI64Type()).f32() *
              std::ldexp(leastBit, 32 * limb);
  k.write(address, sum + k.fetch(address, k.getF32Type()));
}

/// A block sums one head, in a fixed order. A lone thread's sum is long, so it is a double.
void buildSinks(ModuleOp variant, const Plan &plan) {
  const bool alone = plan.target.lanes == 1;
  const int threads = alone ? 1 : 512;
  KernelBuilder k(variant, "sinks_" + plan.schedule.name, plan.target, threads,
                  "d_sinks.given * " + plan.dQ.heads());
  const Val head = k.blockId(), tokens = k.intArgument(plan.dQ.tokens());
  const Val sink = k.read(entryAddress(k, "sinks", head), k.getF32Type());
  Var sum = k.real(alone ? k.getF64Type() : k.getF32Type(), 0);
  k.forRange(
      k.threadId(), k.intArgument(plan.dQ.batches()) * tokens, threads, [&](const Val &index) {
        const Val batch = index / tokens, token = index - batch * tokens;
        const Val delta = deltaOf(k, plan, plan.rowOf(k, batch, head, token, plan.dQ));
        const Val lse = k.read(plan.tensors.lse.address(k, batch, head, token), k.getF32Type());
        sum = sum - select(delta == 0.0, 0.0, exp(sink - lse) * delta).to(sum.type());
      });
  Val total = acrossLanes(k, sum.f32(), operator+);
  if (!alone) {
    const Vals warps = k.poll(total);
    total = std::accumulate(warps.begin(), warps.end(), k.f32(0));
  }
  k.when(k.threadId() == 0, [&] { k.write(entryAddress(k, "d_sinks", head), total); });
}

} // namespace

void buildPrepare(ModuleOp variant, const Plan &plan) {
  const RowGrid grid = gridFor(plan.target, plan.dOut.cols);
  const Formula vectors = formatv("({0}) / {1}", plan.cleared, vectorBytes);
  Formula words = vectors;
  for (const Plan::Learnt &tensor : plan.learnt)
    words += " + " + tensor.elements;
  KernelBuilder k(variant, "prepare_" + plan.schedule.name, plan.target, grid.threads(),
                  blocksFor(grid, rowsOf(plan.dQ), words));
  k.make<tile::AllowNextOp>();
  grid.forEachRow(k, rowsOf(plan.dQ), [&](Val row, Val live) {
    const Team team(k, plan, grid, plan.dQ, row, "cu_seqlens_q");
    for (int slice = 0; slice < plan.valueSlices; ++slice)
      writeDelta(k, plan, team, row, live, slice);
  });
  forEachIndex(k, grid.threads(), vectors, [&](const Val &index) {
    writeFloats(k, k.wideArgument(plan.queue) + index * vectorBytes, k.getF32Type(),
                Vals(vectorBytes / 4, k.f32(0)));
  });
  for (const Plan::Learnt &tensor : plan.learnt)
    forEachIndex(k, grid.threads(), tensor.elements, [&](const Val &index) {
      k.write(k.wideArgument("d_" + tensor.name + ".address") + index * 4, k.f32(0));
    });
}

void buildFinish(ModuleOp variant, const Plan &plan) {
  const RowGrid grid = gridFor(plan.target, plan.dQ.cols);
  const Formula keys = formatv("({0} ? {1} : 0)",
                               plan.tensors.geometry.packed() ? "1" : plan.summed, rowsOf(plan.dK));
  Formula words = "0";
  for (const Plan::Learnt &tensor : plan.learnt)
    words += tensor.limbs.empty() ? "" : " + " + tensor.elements;
  KernelBuilder k(variant, "finish_" + plan.schedule.name, plan.target, grid.threads(),
                  blocksFor(grid, formatv("max({0}, {1})", rowsOf(plan.dQ), keys), words));
  k.make<tile::AwaitPriorOp>();
  grid.forEachRow(k, rowsOf(plan.dQ), [&](Val row, Val live) {
    k.when(live,
           [&] { roundQueries(k, plan, Team(k, plan, grid, plan.dQ, row, "cu_seqlens_q"), row); });
  });
  grid.forEachRow(k, keys, [&](Val row, Val live) {
    k.when(live,
           [&] { roundKeys(k, plan, Team(k, plan, grid, plan.dK, row, "cu_seqlens_kv"), row); });
  });
  for (const Plan::Learnt &tensor : plan.learnt)
    if (!tensor.limbs.empty())
      forEachIndex(k, grid.threads(), tensor.elements,
                   [&](const Val &index) { roundLimbs(k, tensor, index); });
  buildSinks(variant, plan);
}

} // namespace lanewise::backward
