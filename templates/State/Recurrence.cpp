#include "templates/State/Recurrence.h"

#include "templates/Ir/Vectors.h"
#include "templates/Mods/Inline.h"

#include <numbers>

using namespace mlir;

namespace lanewise {
namespace {

Val orZero(KernelBuilder &k, const std::string &tensor, const Val &stored) {
  return select(k.intArgument(tensor + ".given") != 0, stored.f32(), 0.0);
}

} // namespace

Recurrence::Recurrence(lw::StateUpdateOp op, const StatePromises &promises, const Request &request,
                       const Head &head, const Share &share)
    : k(share.k), op(op), promises(promises), request(request), head(head), share(share),
      channel(share.row(share.own())),
      skip(k.read(addressOf("D", {head.index, channel}, "dt"), op.getWeightDtype())),
      bias(k.read(addressOf("dt_bias", {head.index, promises.perHead ? Val() : channel}, "dt"),
                  op.getWeightDtype())) {
  const Type element = op.getADtype();
  if (promises.perHead)
    rates.push_back({k.read(addressOf("A", {head.index}), element)});
  else
    for (int i = 0; i < share.rows; ++i)
      rates.push_back(readColumns("A", element, {head.index, share.row(k.i32(i))}));
}

Val Recurrence::addressOf(const std::string &tensor, ArrayRef<Val> indices,
                          const std::string &twin) const {
  Formula first = tensor + ".address";
  if (!twin.empty())
    first = tensor + ".given ? " + first + " : " + twin + ".address";
  return movedIn(k, tensor, indices, k.wideArgument(first),
                 promises.aligned ? k.getI32Type() : k.getI64Type());
}

Vals Recurrence::readColumns(const std::string &tensor, Type element, ArrayRef<Val> indices) const {
  const Val row = addressOf(tensor, indices);
  const int bytes = tile::bytesOf(element);
  Vals vectors;
  for (const Share::Run &run : share.runs) {
    if (promises.aligned) {
      vectors.append(readVectors(k, row + run.column.u64() * bytes, element, share.run));
      continue;
    }
    const Val pitch =
        k.wideArgument(tensor + ".stride[" + std::to_string(indices.size()) + "]") * bytes;
    for (int i = 0; i < share.run; ++i)
      vectors.append(readVectors(k, row + (run.column + i).u64() * pitch, element, 1));
  }
  return vectors;
}

TokenInputs Recurrence::read(const Val &t) const {
  const auto [first, second] = request.place(t);
  const Vals own = {first, second, head.index, channel};
  const Vals group = {first, second, head.group};
  const Type element = op.getDtype();
  const Type weight = op.getWeightDtype();
  return {.t = t,
          .x = k.read(addressOf("x", own), element),
          .dt = k.read(addressOf("dt", ArrayRef(own).drop_back(promises.perHead)), weight),
          .z = k.read(addressOf("z", own, "x"), element),
          .b = readColumns("B", element, group),
          .c = readColumns("C", element, group)};
}

Val Recurrence::applyMod(Region &mod, const Val &t, ArrayRef<Val> floats) const {
  Vals arguments = {head.request.u64(), t.u64(), head.index.u64(), channel.u64()};
  arguments.append(floats.begin(), floats.end());
  IRMapping known;
  known.map(mod.getArguments(), valuesOf(arguments));
  return inlineMod(k, mod.front(), known).front();
}

ShareRows Recurrence::decays(const Val &delta) const {
  const Val exponent = delta * std::numbers::log2e;
  ShareRows all;
  if (promises.perHead) {
    const Val decay = exp2(rates.front().front().f32() * exponent);
    const bool alike = op.getStep().getArgument(lw::StateD).use_empty();
    for (const Val &ofRow : alike ? Vals(share.rows, decay) : share.spread(decay))
      all.emplace_back(share.runs.size() * share.run, ofRow);
    return all;
  }
  for (auto [stored, ofRow] : llvm::zip_equal(rates, share.spread(exponent)))
    all.push_back(
        llvm::map_to_vector<4>(toFloats(stored), [&](Val rate) { return exp2(rate * ofRow); }));
  return all;
}

Val Recurrence::dot(const Vals &row, const Vals &c) const {
  Val total;
  for (auto [index, run] : llvm::enumerate(share.runs)) {
    const size_t first = index * share.run;
    Val sum = row[first] * c[first];
    for (size_t n = first + 1; n < first + share.run; ++n)
      sum = fma(row[n], c[n], sum);
    sum = select(run.live, sum, 0.0);
    total = total.exists() ? total + sum : sum;
  }
  return total;
}

void Recurrence::step(const TokenInputs &token, ShareRows &state) const {
  const Val delta = applyMod(op.getStep(), token.t, {token.dt.f32() + orZero(k, "dt_bias", bias)});
  const Vals inputs = share.spread(delta * token.x.f32());
  const ShareRows decay = decays(delta);
  const Vals b = toFloats(token.b);
  const Vals c = toFloats(token.c);
  Vals sums;
  for (auto [i, row] : llvm::enumerate(state)) {
    for (auto [n, value] : llvm::enumerate(row))
      value = fma(value, decay[i][n], b[n] * inputs[i]);
    sums.push_back(dot(row, c));
  }
  writeOutput(token, share.reduce(sums, [](const Val &x, const Val &y) { return x + y; }));
}

void Recurrence::writeOutput(const TokenInputs &token, const Val &sum) const {
  const Val x = token.x.f32();
  const Val y = select(k.intArgument("D.given") != 0, fma(skip.f32(), x, sum), sum);
  const Val gated = applyMod(op.getGate(), token.t, {y, orZero(k, "z", token.z)});
  const Val out = op.getGateNeedsZ() ? select(k.intArgument("z.given") != 0, gated, y) : gated;
  const auto [first, second] = request.place(token.t);
  const Val address = addressOf("out", {first, second, head.index, channel});
  k.when(share.writesOwn(), [&] { k.write(address, out.to(op.getDtype())); });
}

} // namespace lanewise
