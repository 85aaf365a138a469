#include "templates/Scan/Mods.h"

#include "dialects/Lw/Masks.h"
#include "templates/Kit/Mods/AuxTensor.h"
#include "templates/Kit/Mods/Inline.h"

#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;

namespace lanewise {
namespace {

SmallVector<lw::AuxLoadOp> learntLoadsIn(Block &mod) {
  return llvm::filter_to_vector(mod.getOps<lw::AuxLoadOp>(), [](lw::AuxLoadOp load) {
    return load->hasAttr(lw::derivativeAttr);
  });
}

Vals existing(ArrayRef<Val> tiles) {
  return llvm::filter_to_vector<4>(tiles, std::mem_fn(&Val::exists));
}

bool anyDependsOn(ValueRange results, Value argument) {
  DenseSet<Value> tainted = {argument};
  const auto isTainted = [&](Value value) { return tainted.contains(value); };
  for (Operation &op : argument.getParentBlock()->without_terminator())
    if (llvm::any_of(op.getOperands(), isTainted))
      tainted.insert(op.getResult(0));
  return llvm::any_of(results, isTainted);
}

} // namespace

Val logTwoOfDecay(const Val &log) {
  constexpr double least = -256;
  const Val scaled = log * std::numbers::log2e;
  return select(scaled < least, least, scaled);
}

Val rawGate(KernelBuilder &k, const Scan &scan, const Val &batch, const Val &head, const Val &token,
            const Val &channel) {
  if (!scan.decays)
    return k.f32(0);
  const Val start = scan.tensor("g", scan.gType, 1).address(k, batch, head, token);
  return k.read(start + channel.i64() * tile::bytesOf(scan.gType), scan.gType).f32();
}

Val rawStep(KernelBuilder &k, const Scan &scan, const Val &batch, const Val &head,
            const Val &token) {
  // Without the tensor, the read is of an address that is always there.
  const Val given = k.intArgument("beta.given") != 0;
  const Val address = scan.tensor("beta", scan.betaType, 1).address(k, batch, head, token);
  const Val stored = k.read(select(given, address, k.wideArgument("v.address")), scan.betaType);
  return select(given, stored.f32(), 1.0);
}

ScanMod ScanMod::gateOf(const Chunk &chunk, const Val &keySlice) {
  return {
      chunk.k,
      chunk.scan.gate,
      chunk.row.index,
      chunk.head,
      tile::Along::Cols,
      [&chunk, keySlice](Val token, Val col) {
        const Scan &scan = chunk.scan;
        Place place{chunk.first + min(token, chunk.count - 1), chunk.k.i32(0), chunk.has(token)};
        if (keySlice.exists()) {
          const bool padded = scan.keyWidth < chunkSize;
          place.channel = keySlice * scan.keyWidth + (padded ? min(col, scan.keyWidth - 1) : col);
          place.exists = padded ? place.exists & (col < scan.keyWidth) : place.exists;
        }
        place.inputs = {rawGate(chunk.k, scan, chunk.row.batch, chunk.head,
                                chunk.row.start + place.token, place.channel)};
        return place;
      }};
}

ScanMod ScanMod::stepOf(const Chunk &chunk) {
  return {chunk.k,
          chunk.scan.step,
          chunk.row.index,
          chunk.head,
          tile::Along::Cols,
          [&chunk](Val token, Val) {
            const Val within = chunk.first + min(token, chunk.count - 1);
            return Place{within,
                         chunk.k.i32(0),
                         chunk.has(token),
                         {rawStep(chunk.k, chunk.scan, chunk.row.batch, chunk.head,
                                  chunk.row.start + within)}};
          }};
}

IRMapping ScanMod::bind(const Place &place, ArrayRef<Val> inputs, ArrayRef<Val> elements) const {
  Vals arguments = {row.i64(), place.token.i64(), head.i64(), place.channel.i64()};
  arguments.append(place.inputs);
  for (const Val &input : inputs)
    arguments.push_back(input.exists() ? elements.consume_front().f32() : k.f32(0));
  IRMapping known;
  known.map(mod.getArguments(), valuesOf(arguments));
  return known;
}

Val ScanMod::apply(Type shape, ArrayRef<Val> inputs, function_ref<Val(Val)> finish) const {
  return k.map(shape, existing(inputs), [&](Val at, Val col, const Vals &elements) {
    const Place place = where(at, col);
    IRMapping known = bind(place, inputs, elements);
    const Val value = inlineMod(k, mod, mod.getTerminator()->getOperand(0), known)[0];
    return Vals{select(place.exists, finish ? finish(value) : value, 0.0)};
  })[0];
}

Val ScanMod::placeOf(lw::AuxLoadOp load, IRMapping &known) const {
  return AuxTensor(load).place(k, inlineMod(k, mod, load.getIndices(), known));
}

Vals ScanMod::pullBack(const Val &gradient, ArrayRef<Val> inputs) const {
  const SmallVector<lw::AuxLoadOp> learnt = learntLoadsIn(mod);
  const ValueRange slopes = mod.getTerminator()->getOperands().drop_front();
  Vals tiles = existing(inputs);
  tiles.push_back(gradient);
  Vals results = k.map(gradient.type(), tiles, [&](Val at, Val col, const Vals &elements) {
    const Place place = where(at, col);
    IRMapping known = bind(place, inputs, elements);
    Vals terms = inlineMod(k, mod, slopes, known);
    for (Val &term : terms)
      term = select(place.exists, term * elements.back().f32(), 0.0);
    for (const lw::AuxLoadOp load : learnt)
      terms.push_back(variesWith(load, "t") ? placeOf(load, known) : k.i64(0));
    return terms;
  });
  for (auto [index, load] : llvm::enumerate(learnt))
    learn(load, results[load->getAttrOfType<IntegerAttr>(lw::derivativeAttr).getInt() - 1],
          results[slopes.size() + index]);
  results.truncate(mod.getNumArguments() - lw::ScanInput);
  return results;
}

/// An element that all the tokens read gets one sum from the chunk.
void ScanMod::learn(lw::AuxLoadOp load, const Val &terms, const Val &places) const {
  Val sums = terms, targets = places;
  if (!variesWith(load, "t")) {
    sums = k.reduce(tile::Reduction::Sum, terms, tokens);
    targets = k.map(sums.type(), {}, [&](Val at, Val col, const Vals &) {
      Place place = where(at, col);
      place.inputs.assign(mod.getNumArguments() - lw::ScanInput, k.f32(0));
      IRMapping known = bind(place, {}, {});
      return Vals{placeOf(load, known)};
    })[0];
  }
  const Val start = k.wideArgument("d_" + load.getTensor().str() + ".address");
  k.scatterAdd(sums, targets, k.getF32Type(),
               [&](const Vals &at) { return Access{start + at[2] * 4, k.flag(true)}; });
}

OutputSlopes::OutputSlopes(const Scan &scan) {
  const ValueRange slopes = scan.output.getTerminator()->getOperands().drop_front();
  SmallVector<Value> needed(slopes);
  for (lw::AuxLoadOp load : learntLoadsIn(scan.output))
    llvm::append_range(needed, load.getIndices());
  scalesY = !matchPattern(slopes[0], m_OneFloat());
  passesV = !matchPattern(slopes[lw::ScanV - lw::ScanInput], m_AnyZeroFloat());
  needY = anyDependsOn(needed, scan.output.getArgument(lw::ScanInput));
  anything = scalesY || passesV || scan.takesZ || !learntLoadsIn(scan.output).empty();
}

} // namespace lanewise
