// The elementwise ops of `arith` and `math`. Each instruction is one element, in every lane.

#include "tests/simulator/Machine.h"

#include <cmath>

namespace lanewise::simulator {
namespace {

using Kind = Type::Kind;

/// `compute` takes the bits of up to three operands; those that the op lacks repeat its first.
template <class Compute> Semantics eachLane(const Op &op, Compute compute) {
  const size_t second = op.operands.size() > 1 ? 1 : 0, third = op.operands.size() > 2 ? 2 : 0;
  return [=, mask = lowBits(op.results[0].type.bits)](Warp &warp) {
    const Bits *x = warp.in(0), *y = warp.in(second), *z = warp.in(third);
    return warp.fill([=](int lane) { return Bits(compute(x[lane], y[lane], z[lane])) & mask; });
  };
}

template <class Compute> auto onBits(Compute compute) {
  return [=](const Op &op) {
    return eachLane(op, [=](Bits x, Bits y, Bits) { return compute(x, y); });
  };
}

template <class Compute> auto onSigned(Compute compute) {
  return [=](const Op &op) {
    return eachLane(op, [=, width = op.operands[0].type.bits](Bits x, Bits y, Bits) {
      return compute(toSigned(x, width), toSigned(y, width));
    });
  };
}

template <class Compute> auto onFloats(Compute compute) {
  return [=](const Op &op) {
    const Kind from = op.operands[0].type.kind, to = op.results[0].type.kind;
    if (from == Kind::F32 && to == Kind::F32)
      return eachLane(op, [=](Bits x, Bits y, Bits z) {
        return bitsOf(compute(toFloat(x), toFloat(y), toFloat(z)));
      });
    return eachLane(op, [=](Bits x, Bits y, Bits z) {
      return fromReal(to, compute(toReal(from, x), toReal(from, y), toReal(from, z)));
    });
  };
}

/// LLVM leaves a division by zero undefined, so it is a fault. Masked lanes are not computed.
template <class Number, class Compute> auto division(Compute compute) {
  return [=](const Op &op) -> Semantics {
    return [=, width = op.results[0].type.bits](Warp &warp) {
      auto operand = [&](int i, int lane) {
        return std::is_signed_v<Number> ? Number(toSigned(warp.in(i)[lane], width))
                                        : Number(warp.in(i)[lane]);
      };
      warp.forActive([&](int lane) {
        const Number x = operand(0, lane), y = operand(1, lane);
        if (y == 0 || (std::is_signed_v<Number> && y == Number(-1) && Bits(x) == Bits{1} << 63))
          fault("divides ", x, " by ", y);
        warp.out(0)[lane] = Bits(compute(x, y)) & lowBits(width);
      });
      return Step::Next;
    };
  };
}

/// A predicate is the set of outcomes for which it holds.
enum Outcome : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

template <class Number> unsigned outcomeOf(Number x, Number y) {
  if (x == y)
    return Equal;
  if (x < y)
    return Less;
  return x > y ? Greater : Unordered;
}

Semantics compareIntegers(const Op &op) {
  static const std::vector<unsigned> predicates = {Equal,   Less | Greater,  Less, Less | Equal,
                                                   Greater, Greater | Equal, Less, Less | Equal,
                                                   Greater, Greater | Equal};
  const int64_t predicate = op.integer("predicate");
  auto compare = [holds = predicates.at(predicate)](auto x, auto y) {
    return (outcomeOf(x, y) & holds) != 0;
  };
  constexpr int firstUnsigned = 6;
  return predicate < firstUnsigned ? onSigned(compare)(op) : onBits(compare)(op);
}

/// Predicates 0 to 7 are ordered, 8 to 13 repeat 1 to 6 unordered; then come `uno` and `true`.
Semantics compareFloats(const Op &op) {
  static const std::vector<unsigned> ordered = {
      0,    Equal,        Greater,        Greater | Equal,
      Less, Less | Equal, Less | Greater, Less | Equal | Greater};
  const int64_t predicate = op.integer("predicate");
  unsigned holds = predicate < 8 ? ordered.at(predicate) : Unordered;
  if (predicate >= 8 && predicate != 14)
    holds |= ordered[std::min<int64_t>(predicate - 7, 7)];
  return eachLane(op, [=, kind = op.operands[0].type.kind](Bits x, Bits y, Bits) {
    return (outcomeOf(toReal(kind, x), toReal(kind, y)) & holds) != 0;
  });
}

/// Saturates and takes NaN to 0, as GPUs do. A long double holds every 64-bit integer.
auto floatToInteger(bool isSigned) {
  return [=](const Op &op) {
    const int width = op.results[0].type.bits;
    const long double most = lowBits(width - int(isSigned)), least = isSigned ? -most - 1 : 0;
    return eachLane(op, [=, kind = op.operands[0].type.kind](Bits x, Bits, Bits) {
      const long double real = toReal(kind, x);
      const long double held = std::isnan(real) ? 0 : std::min(std::max(real, least), most);
      return isSigned ? Bits(int64_t(held)) : Bits(held);
    });
  };
}

auto integerToFloat(bool isSigned) {
  return [=](const Op &op) {
    const int width = op.operands[0].type.bits;
    return eachLane(op, [=, kind = op.results[0].type.kind](Bits x, Bits, Bits) {
      auto convert = [=](auto value) {
        return kind == Kind::F32 ? bitsOf(float(value)) : fromReal(kind, double(value));
      };
      return isSigned ? convert(toSigned(x, width)) : convert(x);
    });
  };
}

void addIntegers(Decoders &d) {
  d["arith.addi"] = onBits(std::plus());
  d["arith.subi"] = onBits(std::minus());
  d["arith.muli"] = onBits(std::multiplies());
  d["arith.andi"] = onBits(std::bit_and());
  d["arith.ori"] = onBits(std::bit_or());
  d["arith.xori"] = onBits(std::bit_xor());
  d["arith.shli"] = onBits([](Bits x, Bits y) { return y < 64 ? x << y : 0; });
  d["arith.shrui"] = onBits([](Bits x, Bits y) { return y < 64 ? x >> y : 0; });
  d["arith.shrsi"] = onSigned([](int64_t x, int64_t y) { return x >> std::min<Bits>(y, 63); });
  auto least = [](auto x, auto y) { return std::min(x, y); };
  auto most = [](auto x, auto y) { return std::max(x, y); };
  d["arith.minui"] = onBits(least);
  d["arith.maxui"] = onBits(most);
  d["arith.minsi"] = onSigned(least);
  d["arith.maxsi"] = onSigned(most);
  d["arith.divui"] = division<Bits>(std::divides());
  d["arith.remui"] = division<Bits>(std::modulus());
  d["arith.divsi"] = division<int64_t>(std::divides());
  d["arith.remsi"] = division<int64_t>(std::modulus());
  d["arith.ceildivui"] = division<Bits>([](Bits x, Bits y) { return x / y + Bits{x % y != 0}; });
  d["arith.ceildivsi"] = division<int64_t>(
      [](int64_t x, int64_t y) { return x / y + int(x % y != 0 && (x ^ y) >= 0); });
  d["arith.floordivsi"] = division<int64_t>(
      [](int64_t x, int64_t y) { return x / y - int(x % y != 0 && (x ^ y) < 0); });
  d["math.absi"] = onSigned([](int64_t x, int64_t) { return x < 0 ? -Bits(x) : Bits(x); });
  d["math.ctpop"] = onBits([](Bits x, Bits) { return std::popcount(x); });
  d["math.ctlz"] = [](const Op &op) {
    return eachLane(op, [width = op.results[0].type.bits](Bits x, Bits, Bits) {
      return width - std::bit_width(x);
    });
  };
  d["arith.cmpi"] = compareIntegers;
  d["arith.select"] = [](const Op &op) {
    return eachLane(op, [](Bits flag, Bits x, Bits y) { return flag != 0 ? x : y; });
  };
}

/// A GPU's code for an f32 takes the approximate instructions instead.
template <class Compute> auto onDoubles(Compute compute) {
  return [=](const Op &op) {
    if (op.results[0].type.kind != Kind::F64)
      fault("the model has '", op.name, "' only for f64 (line ", op.line, ")");
    return onFloats(compute)(op);
  };
}

void addFloats(Decoders &d) {
  d["arith.divf"] = onDoubles([](auto x, auto y, auto) { return x / y; });
  d["math.sqrt"] = onDoubles([](auto x, auto, auto) { return std::sqrt(x); });
  d["arith.addf"] = onFloats([](auto x, auto y, auto) { return x + y; });
  d["arith.subf"] = onFloats([](auto x, auto y, auto) { return x - y; });
  d["arith.mulf"] = onFloats([](auto x, auto y, auto) { return x * y; });
  d["arith.negf"] = onFloats([](auto x, auto, auto) { return -x; });
  d["arith.maxnumf"] =
      onFloats([](auto x, auto y, auto) { return x > y || std::isnan(y) ? x : y; });
  d["arith.minnumf"] =
      onFloats([](auto x, auto y, auto) { return x < y || std::isnan(y) ? x : y; });
  d["arith.maximumf"] =
      onFloats([](auto x, auto y, auto) { return x > y || std::isnan(x) ? x : y; });
  d["arith.minimumf"] =
      onFloats([](auto x, auto y, auto) { return x < y || std::isnan(x) ? x : y; });
  d["math.fma"] = onFloats([](auto x, auto y, auto z) { return std::fma(x, y, z); });
  d["math.absf"] = onFloats([](auto x, auto, auto) { return std::abs(x); });
  d["math.copysign"] = onFloats([](auto x, auto y, auto) { return std::copysign(x, y); });
  d["math.floor"] = onFloats([](auto x, auto, auto) { return std::floor(x); });
  d["math.ceil"] = onFloats([](auto x, auto, auto) { return std::ceil(x); });
  d["math.trunc"] = onFloats([](auto x, auto, auto) { return std::trunc(x); });
  d["math.roundeven"] = onFloats([](auto x, auto, auto) { return std::nearbyint(x); });
  d["arith.cmpf"] = compareFloats;
}

void addConversions(Decoders &d) {
  d["arith.bitcast"] = d["arith.extui"] = d["arith.trunci"] =
      onBits([](Bits x, Bits) { return x; });
  d["arith.extsi"] = onSigned([](int64_t x, int64_t) { return x; });
  d["arith.extf"] = d["arith.truncf"] = onFloats([](auto x, auto, auto) { return x; });
  d["arith.fptosi"] = floatToInteger(true);
  d["arith.fptoui"] = floatToInteger(false);
  d["arith.sitofp"] = integerToFloat(true);
  d["arith.uitofp"] = integerToFloat(false);
}

} // namespace

void addArithmetic(Decoders &decoders) {
  addIntegers(decoders);
  addFloats(decoders);
  addConversions(decoders);
}

} // namespace lanewise::simulator
