#include "templates/AttentionBackward/Pullback.h"
#include "mlir/IR/Matchers.h"
#include "templates/Kit/Mods/Inline.h"
#include "templates/Kit/Softmax/OnlineSoftmax.h"

#include <numbers>

using namespace mlir;

namespace lanewise::backward {

using std::numbers::log2e;

namespace {

/// A warp whose tile fills its registers has none for weights in f32, and in bf16 they would make
/// dS less exact. It holds them in f16, times `halfLift`, which keeps 11 bits down to 2^-22.
bool holdsHalves(const Plan &plan) {
  return plan.schedule.tall || plan.schedule.isSelfFed(plan.target);
}
constexpr double halfLift = 0x1p8;

} // namespace

/// Bits are laid out for groups that have whole rows.
Pullback::Pullback(KernelBuilder &k, const Plan &plan, const Work &work, Type scores)
    : k(k), plan(plan), work(work), scores(scores),
      scaling(k, Scale(plan.op.getScale()), /*mayFold=*/true) {
  Region &mask = plan.op.getMask(), &score = plan.op.getScore();
  if (plan.schedule.listed && plan.schedule.across == 1)
    bits.emplace(k, mask, work, scores);
  else if (!mask.empty())
    maskMod.emplace(k, mask, work, scores, plan.staged);
  if (!score.empty())
    scoreMod.emplace(k, score, work, scores, plan.staged);
  for (const lw::AuxLoadOp load : learntLoadsOf(plan.op))
    if (!plan.schedule.diagonals || !isRelativeBias(load))
      learnt.emplace_back(k, plan, work, load, scores);
  if (plan.op.getDropout())
    dropout.emplace(k, plan.op.getDropoutAttr(), work.batch);
}

/// A mod may give scores so large that they must be subtracted before they are scaled. So must all
/// those of f32, for its last bits.
Val Pullback::baseOf(const Plan &plan, const Val &lse) {
  const Val base = select(lse == minusInfinity, minusInfinity, -lse);
  return plan.op.getScore().empty() && plan.target.halfMatmul ? base * log2e : base;
}

void Pullback::expect(const Step &step) {
  if (bits)
    k.when(step.slot >= 0, [&] { bits->read(plan.aids.list->bitsAt(k, step.slot)); });
}

Vals Pullback::masked(const Vals &tiles, double blank, const Step &step, const Vals &aux) {
  std::deque<Var> all(tiles.begin(), tiles.end());
  const auto keepOnly = [&](const Val &flags) {
    for (Var &tile : all)
      tile = k.map({tile, flags}, [&](const Vals &x) { return select(x[1], x[0], blank); });
  };
  const Val keys = work.rowEnd - work.rowBegin, queries = work.kvLen - step.begin;
  if (bits)
    k.when(!step.full, [&] {
      k.when(step.slot < 0, [&] { bits->evaluate(step.begin, /*often=*/false); });
      keepOnly(k.map({bits->apply(k.fill(scores, 0), k.i32(plan.schedule.cols))},
                     [](const Vals &x) { return x[0] == 0.0; }));
    });
  else if (maskMod)
    k.when(!step.full, [&] {
      keepOnly(maskMod->mapAt(
          maskMod->keysFrom(step.begin, aux), {},
          [&](IRMapping &known, const Val &, ArrayRef<Val>) { return maskMod->result(known); }));
    });
  k.when((keys < plan.schedule.rows) | (queries < plan.schedule.cols), [&] {
    keepOnly(k.map(scores, {}, [&](Val row, Val col, const Vals &) {
      return Vals{(row < keys) & (col < queries)};
    })[0]);
  });
  return {all.begin(), all.end()};
}

Val Pullback::maskedWeights(const Val &values, const Val &bases, const Step &step, const Vals &aux,
                            function_ref<Val(const Vals &)> weightOf) {
  const Val found = k.map({masked({values}, minusInfinity, step, aux)[0], bases}, weightOf);
  return plan.schedule.overlap ? k.wait(found, 1) : found;
}

/// Derivatives that are finite constants need no tile of their own while the mask is applied. Any
/// other may be infinite where the weight is 0.
Val Pullback::weighWithMod(const Val &products, const Step &step, const Val &bases,
                           const Vals &aux) {
  Block &mod = plan.op.getScore().front();
  const ValueRange results = mod.getTerminator()->getOperands();
  SmallVector<Value> derivatives = {results[1]};
  for (const LearntLoad &load : learnt)
    derivatives.push_back(load.derivative());
  SmallVector<double> constants;
  for (const Value derivative : derivatives)
    if (APFloat value(0.0F); matchPattern(derivative, m_ConstantFloat(&value)) && value.isFinite())
      constants.push_back(value.convertToDouble());
  const bool allConstant = constants.size() == derivatives.size();

  const auto weightOf = [](const Val &score, const Val &base) {
    return exp2((score + base) * log2e);
  };
  Vals found =
      scoreMod->mapAllAt(scoreMod->keysFrom(step.begin, aux), {products, bases},
                         [&](IRMapping &known, const Val &, ArrayRef<Val> x) {
                           known.map(mod.getArgument(lw::Score), Value(scaling.times(x[0])));
                           Vals values = {scoreMod->result(known)};
                           if (!allConstant) {
                             const Val weight = values[0] = weightOf(values[0], x[1]);
                             for (const Val &derivative : inlineMod(k, mod, derivatives, known))
                               values.push_back(select(weight == 0.0, 0.0, weight * derivative));
                           }
                           for (const LearntLoad &load : llvm::reverse(learnt))
                             if (load.followsScore())
                               values.push_back(load.placeAt(known));
                           return values;
                         });
  places.clear();
  for (const LearntLoad &load : learnt)
    places.push_back(load.followsScore() ? found.pop_back_val() : Val());
  if (!allConstant) {
    found[0] = k.convert(found[0], plan.tensors.operand);
    found = masked(found, 0, step, aux);
    slopes.assign(found.begin() + 1, found.end());
    return found[0];
  }
  const Val exact = maskedWeights(found[0], bases, step, aux,
                                  [&](const Vals &x) { return weightOf(x[0], x[1]); });
  slopes = llvm::map_to_vector<4>(constants, [&](double factor) {
    return factor == 1 ? exact : k.map({exact}, [&](const Vals &x) { return x[0] * factor; });
  });
  return k.convert(exact, plan.tensors.operand);
}

void Pullback::weigh(const Val &products, const Step &step, const Val &bases, const Vals &aux) {
  if (scoreMod) {
    weights = weighWithMod(products, step, bases, aux);
    return;
  }
  const Scale scale = scaling.folded();
  slopes = {maskedWeights(scaling.apply(products), bases, step, aux, [&](const Vals &x) {
    return exp2(k.target.halfMatmul ? fma(x[0], scale.times(k, log2e), x[1])
                                    : (x[0] * scale.value(k) + x[1]) * log2e);
  })};
  if (holdsHalves(plan))
    slopes = {
        k.convert(k.map(slopes, [](const Vals &x) { return x[0] * halfLift; }), k.getF16Type())};
  else
    weights = k.convert(slopes[0], plan.tensors.operand);
}

/// Dropout chooses only now, so that no register holds a choice for long.
Pullback::Factors Pullback::pull(const Val &dWeights, const Val &deltas, const Step &step) {
  if (holdsHalves(plan) && !scoreMod) {
    slopes = {k.map(slopes, [](const Vals &x) { return x[0].f32() * (1 / halfLift); })};
    weights = k.convert(slopes[0], plan.tensors.operand);
  }
  if (dropout) {
    const Dropout own = dropout->within(step.begin);
    const Vals dropped =
        k.map(scores, {dWeights, deltas, weights}, [&](Val row, Val col, const Vals &x) {
          const Val kept = own.keeps(work.head, {step.begin, col, plan.schedule.cols},
                                     {work.rowBegin, row, plan.schedule.rows});
          return Vals{select(kept, x[0] * dropout->gain, 0.0) - x[1], select(kept, x[2], 0.0)};
        });
    centred = dropped[0], weights = dropped[1];
  } else {
    centred = k.map({dWeights, deltas}, [](const Vals &x) { return x[0] - x[1]; });
  }
  return {weights, k.convert(k.map({slopes[0], centred}, [](const Vals &x) { return x[0] * x[1]; }),
                             plan.tensors.operand)};
}

void Pullback::sumLearnt() {
  for (auto [load, slope] : llvm::zip_equal(learnt, llvm::drop_begin(slopes)))
    load.sum(k.map({slope, centred}, [](const Vals &x) { return x[0] * x[1]; }));
}

void Pullback::addLearnt(const Step &step) const {
  for (auto [load, own] : llvm::zip_equal(learnt, places))
    load.add(own, step.begin);
}

void Pullback::finish() const {
  for (const LearntLoad &load : learnt)
    load.finish();
}

} // namespace lanewise::backward
