#include "templates/Kit/Ir/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

SmallVector<Value> pick(ValueRange values, const BitVector &chosen) {
  SmallVector<Value> result;
  for (const unsigned index : chosen.set_bits())
    result.push_back(values[index]);
  return result;
}

SmallVector<Value> replace(SmallVector<Value> values, const BitVector &chosen, ValueRange with) {
  unsigned next = 0;
  for (const unsigned index : chosen.set_bits())
    values[index] = with[next++];
  return values;
}

} // namespace

Var::Var(const Val &initial) : Val(initial) { owner->vars.push_back(this); }

Var::~Var() { std::erase(owner->vars, this); }

Var &Var::operator=(const Val &next) {
  value = next;
  return *this;
}

SmallVector<Value> valuesOf(ArrayRef<Val> vals) { return {vals.begin(), vals.end()}; }

Vals Emitter::wrapAll(ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value value) { return wrap(value); });
}

Val Emitter::constant(Type type, int64_t value) {
  if (isa<FloatType>(type))
    return real(type, static_cast<double>(value));
  const APInt bits(type.getIntOrFloatBitWidth(), value, /*isSigned=*/true, /*implicitTrunc=*/true);
  return wrap(make<arith::ConstantOp>(getIntegerAttr(type, bits)));
}

Val Emitter::real(Type type, double value) {
  return wrap(make<arith::ConstantOp>(getFloatAttr(type, value)));
}

SmallVector<Value> Emitter::snapshot() const {
  return llvm::map_to_vector(vars, [](const Var *var) -> Value { return *var; });
}

void Emitter::restore(ValueRange values) {
  for (auto [var, value] : llvm::zip_equal(vars, values))
    *var = wrap(value);
}

SmallVector<Value> Emitter::inBlock(Region &region, TypeRange arguments,
                                    function_ref<void(const Vals &)> body) {
  const InsertionGuard guard(*this);
  const SmallVector<Value> before = snapshot();
  Block *block = createBlock(&region, {}, arguments, SmallVector<Location>(arguments.size(), loc));
  body(wrapAll(block->getArguments()));
  SmallVector<Value> after = snapshot();
  restore(before);
  return after;
}

void Emitter::when(const Val &condition, Body then, Body otherwise) {
  if (APInt known; matchPattern(Value(condition), m_ConstantInt(&known))) {
    if (const Body side = known.isZero() ? otherwise : then)
      side();
    return;
  }
  const SmallVector<Value> before = snapshot();
  auto draft = make<scf::IfOp>(TypeRange{}, condition, false, false);
  const std::array after = {inBlock(draft.getThenRegion(), {}, [&](const Vals &) { then(); }),
                            inBlock(draft.getElseRegion(), {}, [&](const Vals &) {
                              if (otherwise)
                                otherwise();
                            })};
  BitVector changed(before.size());
  for (unsigned i = 0; i < before.size(); ++i)
    changed[i] = after[0][i] != before[i] || after[1][i] != before[i];

  auto branch =
      make<scf::IfOp>(ValueRange(pick(before, changed)).getTypes(), condition, false, false);
  for (const unsigned side : {0, 1}) {
    const InsertionGuard guard(*this);
    branch->getRegion(side).takeBody(draft->getRegion(side));
    setInsertionPointToEnd(&branch->getRegion(side).front());
    make<scf::YieldOp>(pick(after[side], changed));
  }
  draft.erase();
  restore(replace(before, changed, branch.getResults()));
}

void Emitter::loop(function_ref<Val()> condition, Body body) {
  loopAndAHalf([&] { return Vals{condition()}; }, [&](const Vals &) { body(); });
}

Vals Emitter::loopAndAHalf(function_ref<Vals()> head, function_ref<void(const Vals &)> tail) {
  // Which Vars the loop assigns is known only once it is built, so the draft carries them all.
  const SmallVector<Value> initial = snapshot();
  auto types = llvm::to_vector(ValueRange(initial).getTypes());
  auto draft = make<scf::WhileOp>(TypeRange{}, ValueRange{});
  SmallVector<Value> given;
  const SmallVector<Value> halfway = inBlock(draft.getBefore(), types, [&](const Vals &carried) {
    restore(valuesOf(carried));
    given = valuesOf(head());
  });
  const ValueRange extras = ValueRange(given).drop_front();
  llvm::append_range(types, extras.getTypes());
  const SmallVector<Value> next = inBlock(draft.getAfter(), types, [&](const Vals &carried) {
    restore(valuesOf(ArrayRef(carried).take_front(initial.size())));
    tail(Vals(llvm::drop_begin(carried, initial.size())));
  });
  BitVector changed(initial.size());
  for (unsigned i = 0; i < initial.size(); ++i)
    changed[i] =
        halfway[i] != draft.getBeforeArguments()[i] || next[i] != draft.getAfterArguments()[i];

  SmallVector<Value> passed = pick(halfway, changed);
  llvm::append_range(passed, extras);
  auto result = make<scf::WhileOp>(ValueRange(passed).getTypes(), pick(initial, changed));
  result.getBefore().takeBody(draft.getBefore());
  result.getAfter().takeBody(draft.getAfter());
  draft.erase();
  const InsertionGuard guard(*this);
  setInsertionPointToEnd(result.getBeforeBody());
  make<scf::ConditionOp>(given[0], passed);
  setInsertionPointToEnd(result.getAfterBody());
  make<scf::YieldOp>(pick(next, changed));

  const BitVector fixed = BitVector(changed).flip();
  for (Block *block : {result.getBeforeBody(), result.getAfterBody()}) {
    for (const unsigned index : fixed.set_bits())
      block->getArgument(index).replaceAllUsesWith(initial[index]);
    block->eraseArguments([&](BlockArgument argument) {
      return argument.getArgNumber() < fixed.size() && fixed[argument.getArgNumber()];
    });
  }
  restore(replace(initial, changed, result.getResults()));
  return wrapAll(result.getResults().take_back(extras.size()));
}

void Emitter::forRange(const Val &begin, const Operand &end, const Operand &step,
                       function_ref<void(Val)> body) {
  Var index = begin;
  loop([&] { return index < end; },
       [&] {
         body(index);
         index = index + step;
       });
}

} // namespace lanewise
