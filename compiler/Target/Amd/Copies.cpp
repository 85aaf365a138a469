#include "compiler/Target/Amd/Lowering.h"
#include "compiler/Target/Gpu/E4m3.h"

using namespace mlir;

namespace lanewise {

/// Runs travel through registers, up to four each.
size_t AmdLowering::batchOfRuns(tile::GatherOp /*op*/) const { return 8; }

Vals AmdLowering::readRun(tile::GatherOp op, const Run &run) {
  const Vals &source = run.source;
  const int elementBytes = tile::bytesOf(op.getElement());
  const int unit = std::max(elementBytes, 4);
  const SmallVector<Type> types(op.getRun() * elementBytes / unit, e.getIntegerType(8 * unit));
  const Val repeats = source.size() > 2 && !op.scales() ? source[2] : e.flag(false);
  auto read = e.make<amd::ReadIfOp>(types, source[0], source[1] & run.inside & !repeats);
  const Vals loaded = e.wrapAll(read.getResults());
  std::vector<Var> words(loaded.begin(), loaded.end());
  e.when(repeats & run.inside, [&] { llvm::copy(repeatedRun(op, source[0]), words.begin()); });
  return {words.begin(), words.end()};
}

/// The machine's own 8-bit floats have another bias and other NaNs, so its conversions do not
/// serve.
Vals AmdLowering::widenRun(const Vals &words, Type half, const Val &scale) {
  Vals floats;
  for (const Val &word : words)
    for (int index = 0; index < 4; ++index)
      floats.push_back(e4m3ToFloat(extract(word, index, e.getI8Type())));
  if (scale.exists())
    for (Val &x : floats)
      x = x * scale;
  if (half.isF16() || scale.exists())
    return pack(floats, half);
  // Three bits of fraction fit the upper half of an f32, which spares the rounding.
  Vals pairs;
  for (size_t i = 0; i < floats.size(); i += 2) {
    const Val low = floats[i].as(e.getI32Type()) >> 16;
    pairs.push_back(low | (floats[i + 1].as(e.getI32Type()) & -0x10000));
  }
  return pairs;
}

/// All the loads start before the first store.
void AmdLowering::copyRuns(tile::GatherOp op, ArrayRef<Run> runs) {
  const auto loaded =
      llvm::map_to_vector<8>(runs, [&](const Run &run) { return readRun(op, run); });
  const Type element = op.getBuffer().getType().getElement();
  for (auto [run, words] : llvm::zip_equal(runs, loaded))
    e.when(run.inside, [&] {
      store(run.destination,
            widens(op) ? widenRun(words, element, op.scales() ? run.source[2] : Val()) : words);
    });
}

void AmdLowering::lower(tile::GatherOp op) {
  gather(op);
  syncThreads();
}

void AmdLowering::lower(tile::EnterOp op) {
  e.when(thread == 0,
         [&] { e.make<amd::AwaitValueOp>(scalar(op.getCounter()), scalar(op.getPlace())); });
  syncThreads();
}

void AmdLowering::lower(tile::LeaveOp op) {
  syncThreads();
  e.when(thread == 0,
         [&] { e.make<amd::StoreReleaseOp>(scalar(op.getCounter()), scalar(op.getPlace()) + 1); });
}

void AmdLowering::lower(tile::StoreOp op) {
  if (op.getAdd())
    return addEach(op, 1, [&](const Val &at, ArrayRef<Val> x) { atomicAdd(at, x[0]); });
  if (!storesWholeRuns(op) || groupsAcross(layoutOf(op.getInput())) > 1)
    return storeEach(op);
  const auto [row, firstCol] = originOf(layoutOf(op.getInput()));
  const Vals where = Unroller(e, op.getBody(), outer).build({}, {{row, true, false}});
  const Vals &values = partsOf(op.getInput());
  const int cols = static_cast<int>(op.getCols());
  if (cols == 1)
    return e.when(where[1] & (lane < side), [&] { store(where[0], values); });

  const int bytes = tile::bytesOf(op.getElement());
  const Val first = where[0] + (firstCol * bytes).u64();
  e.when(where[1], [&] {
    for (int col = 0; col < cols; col += side) {
      const ArrayRef<Val> block = ArrayRef(values).slice(col / side * held, held);
      e.when(col + side <= cols ? e.flag(true) : firstCol < cols - col, [&] {
        store(first + col * bytes, bytes == 4 ? Vals(block) : pack(block, op.getElement()));
      });
    }
  });
}

} // namespace lanewise
