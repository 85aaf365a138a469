#include "templates/StateUpdate/Recurrence.h"

#include "templates/Kit/Ir/Vectors.h"
#include "templates/Kit/Mods/Inline.h"

#include <limits>
#include <numbers>

using namespace mlir;

namespace lanewise {
namespace {

Val orZero(KernelBuilder &k, const std::string &tensor, const Val &stored) {
  return select(k.intArgument(tensor + ".given") != 0, stored.f32(), 0.0);
}

Val add(const Val &x, const Val &y) { return x + y; }

} // namespace

SmallVector<Val *> TokenInputs::parts() {
  SmallVector<Val *> all = {&x, &z, &skip, &dt};
  for (Vals &vectors : llvm::concat<Vals>(b, c))
    for (Val &vector : vectors)
      all.push_back(&vector);
  return all;
}

Recurrence::Recurrence(lw::StateUpdateOp op, const StatePromises &promises, const Request &request,
                       const Head &head, const Share &share)
    : k(share.k), op(op), promises(promises), request(request), head(head), share(share),
      channel(share.row(share.own())),
      bias(readOptional("dt_bias", op.typeOfDtBias(),
                        {head.index, promises.perHead ? Val() : channel}, "dt",
                        op.getWeightDtype())) {
  const Type element = op.getADtype();
  if (promises.perHead)
    rates.push_back({k.read(addressOf("A", {head.index}), element)});
  else
    for (int i = 0; i < share.rows; ++i)
      rates.push_back(readColumns("A", element, {head.index, share.row(k.i32(i))}));
}

Val Recurrence::movedFrom(const Formula &first, const std::string &tensor,
                          ArrayRef<Val> indices) const {
  return movedIn(k, tensor, indices, k.wideArgument(first),
                 promises.aligned ? k.getI32Type() : k.getI64Type());
}

Val Recurrence::addressOf(const std::string &tensor, ArrayRef<Val> indices) const {
  return movedFrom(tensor + ".address", tensor, indices);
}

Val Recurrence::readOptional(const std::string &tensor, Type element, ArrayRef<Val> indices,
                             const std::string &twin, Type twinElement) const {
  if (tile::bytesOf(element) > tile::bytesOf(twinElement))
    return k.readIf(k.intArgument(tensor + ".given") != 0, addressOf(tensor, indices),
                    k.real(element, 0));
  const Formula first = tensor + ".given ? " + tensor + ".address : " + twin + ".address";
  return k.read(movedFrom(first, tensor, indices), element);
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

/// Where the lane's own row and token of the bundle from `t` on are, in x and its like.
Vals Recurrence::ownPlace(const Val &t) const {
  const auto [first, second] = request.place(t + share.ownToken());
  return {first, second, head.index, channel};
}

TokenInputs Recurrence::read(const Val &t) const {
  const Vals own = ownPlace(t);
  TokenInputs bundle;
  bundle.t = t;
  bundle.x = k.read(addressOf("x", own), op.getDtype());
  bundle.z = readOptional("z", op.typeOfZ(), own, "x", op.getDtype());
  bundle.skip = readOptional("D", op.typeOfD(), {head.index, channel}, "dt", op.getWeightDtype());
  bundle.dt =
      k.read(addressOf("dt", ArrayRef(own).drop_back(promises.perHead)), op.getWeightDtype());
  for (int token = 0; token < share.tokens; ++token) {
    const auto [first, second] = request.place(t + token);
    bundle.b.push_back(readColumns("B", op.typeOfB(), {first, second, head.group}));
    bundle.c.push_back(readColumns("C", op.typeOfC(), {first, second, head.group}));
  }
  return bundle;
}

Val Recurrence::applyMod(Region &mod, const Val &t, ArrayRef<Val> floats) const {
  Vals arguments = {head.request.u64(), (t + share.ownToken()).u64(), head.index.u64(),
                    channel.u64()};
  arguments.append(floats.begin(), floats.end());
  IRMapping known;
  known.map(mod.getArguments(), valuesOf(arguments));
  return inlineMod(k, mod.front(), known).front();
}

ShareRows Recurrence::decays(const Val &delta, int token) const {
  const Val exponent = delta * std::numbers::log2e;
  ShareRows all;
  if (promises.perHead) {
    const Val decay = exp2(rates.front().front().f32() * exponent);
    const bool alike = op.getStep().getArgument(lw::StateD).use_empty();
    for (const Val &ofRow :
         alike ? Vals(share.rows, share.ofToken(decay, token)) : share.spread(decay, token))
      all.emplace_back(share.runs.size() * share.run, ofRow);
    return all;
  }
  for (auto [stored, ofRow] : llvm::zip_equal(rates, share.spread(exponent, token)))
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

void Recurrence::step(const TokenInputs &bundle, ShareRows &state,
                      function_ref<void(const Val &)> after) const {
  const Val delta =
      applyMod(op.getStep(), bundle.t, {bundle.dt.f32() + orZero(k, "dt_bias", bias)});
  const Val input = delta * bundle.x.f32();
  Vals totals;
  for (int token = 0; token < share.tokens; ++token) {
    const Vals inputs = share.spread(input, token);
    const ShareRows decay = decays(delta, token);
    const Vals b = toFloats(bundle.b[token]);
    const Vals c = toFloats(bundle.c[token]);
    Vals sums;
    for (auto [i, row] : llvm::enumerate(state)) {
      for (auto [n, value] : llvm::enumerate(row))
        value = fma(value, decay[i][n], b[n] * inputs[i]);
      sums.push_back(dot(row, c));
    }
    totals.push_back(share.reduceRows(sums, add));
    if (token == share.tokens - 1)
      writeOutput(bundle.t, outputOf(bundle, share.reduceTokens(totals, add)));
    after(bundle.t + token);
  }
}

Val Recurrence::outputOf(const TokenInputs &bundle, const Val &sum) const {
  const Val x = bundle.x.f32();
  const Val y = select(k.intArgument("D.given") != 0, fma(bundle.skip.f32(), x, sum), sum);
  const Val gated = applyMod(op.getGate(), bundle.t, {y, orZero(k, "z", bundle.z)});
  return op.getGateNeedsZ() ? select(k.intArgument("z.given") != 0, gated, y) : gated;
}

void Recurrence::writeOutput(const Val &t, const Val &out) const {
  const Val shown = select(request.isSound(), out, std::numeric_limits<double>::quiet_NaN());
  const Val address = addressOf("out", ownPlace(t));
  k.when(share.writesOwnToken(), [&] { k.write(address, shown.to(op.getDtype())); });
}

} // namespace lanewise
