#include "tests/unit/analysis/Harness.h"

#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Passes.h"
#include "compiler/Frontend/Import.h"
#include "dialects/Lw/Masks.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

#include <cmath>
#include <stdexcept>

using namespace mlir;

namespace lanewise::test {

Spec specWith(const std::string &keys) {
  return parseSpec(R"({"op": "attention", "dtype": "bf16", "head_dim": 64,
      "scalars": {"n": 5, "x": 0.5},
      "aux": {"bytes": {"dtype": "u8", "shape": ["?"]}, "ints": {"dtype": "i32", "shape": ["?"]},
              "longs": {"dtype": "i64", "shape": ["?"]}, "flags": {"dtype": "bool", "shape": ["?"]},
              "table": {"dtype": "f32", "shape": ["?", 4096]}}, )" +
                       keys + "}",
                   "test");
}

Module::Module(const Spec &spec, const std::string &pipeline) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  registerAnalysisPasses();
  module = importSpec(context, spec);
  PassManager passes(&context);
  if (failed(parsePassPipeline(pipeline, passes)) || failed(passes.run(*module)))
    throw std::runtime_error("the pipeline failed: " + pipeline);
}

Datum Position::read(Operation *load, ArrayRef<int64_t> indices) const {
  if (auto scalar = dyn_cast<lw::ScalarLoadOp>(load))
    return scalar.getScalar() == "n" ? Datum(n) : Datum(x);
  uint64_t bits = 1;
  for (const int64_t index : indices)
    bits = (bits + static_cast<uint64_t>(index)) * 0x9E3779B97F4A7C15;
  const Type element = tensorOf(cast<lw::AuxLoadOp>(load)).getElement();
  if (element.isF32())
    return static_cast<float>(bits >> 56) - 128;
  const unsigned spare = 64 - element.getIntOrFloatBitWidth();
  if (element.isUnsignedInteger() || element.isInteger(1))
    return static_cast<int64_t>(bits >> spare);
  return static_cast<int64_t>(bits) >> spare;
}

Datum Position::evaluate(Region &mod) const {
  SmallVector<Datum, 9> arguments(names.begin(), names.end());
  arguments.resize(mod.getNumArguments(), 1.0F);
  return interpret(mod.front(), arguments,
                   [&](Operation *load, ArrayRef<int64_t> at) { return read(load, at); })[0];
}

namespace {

/// The bounds' arguments for one box, as a kernel finds them.
class Box {
public:
  Box(Region &bounds, const Position &lo, const Position &hi) : bounds(bounds), lo(lo) {
    for (auto [least, greatest] : llvm::zip_equal(lo.names, hi.names))
      arguments.append({least, greatest});
    arguments.resize(bounds.getNumArguments());
    for (const lw::Probe &probe : lw::probesOf(cast<lw::Attends>(bounds.getParentOp())))
      fill(probe);
  }

  int64_t result(unsigned index) const {
    return std::get<int64_t>(
        interpret(bounds.front(), arguments,
                  [&](Operation *load, ArrayRef<int64_t> at) { return lo.read(load, at); })[index]);
  }

private:
  /// An argument, and the values that it runs over.
  struct Side {
    unsigned argument;
    int64_t least, greatest;
  };

  SmallVector<Side> sidesOf(const lw::Probe &probe) const {
    SmallVector<Side> sides;
    for (unsigned axis = 0; axis < probe.rank; ++axis)
      sides.push_back({probe.argument + 2 + axis, result(probe.result + 1 + 2 * axis),
                       result(probe.result + 2 + 2 * axis)});
    if (probe.rank == 0)
      for (const unsigned name : {lw::H, probe.kind == lw::Probe::Kind::Rows ? lw::Q : lw::Kv})
        sides.push_back({2 * name, std::get<int64_t>(arguments[2 * name]),
                         std::get<int64_t>(arguments[2 * name + 1])});
    return sides;
  }

  void collect(const lw::Probe &probe, ArrayRef<Side> sides, std::vector<int64_t> &values) const {
    if (sides.empty())
      return values.push_back(result(probe.result));
    const Side side = sides.front();
    if (static_cast<uint64_t>(side.greatest) - static_cast<uint64_t>(side.least) > 8) {
      values.insert(values.end(), {probe.least, probe.greatest});
      return;
    }
    Box inner = *this;
    for (int64_t step = 0; step <= side.greatest - side.least; ++step) {
      inner.arguments[side.argument] = side.least + step;
      inner.collect(probe, sides.drop_front(), values);
    }
  }

  void fill(const lw::Probe &probe) {
    std::vector<int64_t> values;
    collect(probe, sidesOf(probe), values);
    arguments[probe.argument] = std::ranges::min(values);
    arguments[probe.argument + 1] = std::ranges::max(values);
  }

  Region &bounds;
  const Position &lo;
  SmallVector<Datum, 16> arguments;
};

} // namespace

Answer bound(Region &bounds, const Position &lo, const Position &hi) {
  const Box box(bounds, lo, hi);
  return {box.result(0) != 0, box.result(1) != 0};
}

std::string Random::expand(const std::string &form, int depth) {
  std::string result = "(";
  for (const char c : form)
    result += c == 'N'   ? index(depth - 1)
              : c == 'I' ? integer(depth - 1)
              : c == 'R' ? real(depth - 1)
              : c == 'B' ? boolean(depth - 1)
                         : std::string(1, c);
  return result + ")";
}

std::string Random::index(int depth) {
  if (depth <= 0 || below(5) == 0)
    return text({"kv", "kv", "kv", "kv", "q", "h", "n", "kv_start", "1", "2", "4", "8", "64"});
  return expand(text({"N + N", "N + N", "N - N", "N * N", "N // N", "N % N", "kv + N * 4", "N % 16",
                      "N // 8 * 8 + N % 8", "N * 2 // 2", "N % 6"}),
                depth);
}

std::string Random::integer(int depth) {
  if (depth > 0 && below(6) != 0)
    return expand(text({"I + I",         "I - I",  "I - I",  "I * I",    "I // I",  "I % I",
                        "I // 3",        "I % 7",  "I // 8", "I % -4",   "I * -3",  "min(I, I)",
                        "max(I, I)",     "abs(I)", "-I",     "~I",       "I & I",   "I & 15",
                        "I | I",         "I ^ I",  "I << 2", "I >> 1",   "I << I",  "I >> I",
                        "I if B else I", "int(B)", "int(R)", "bytes[I]", "ints[I]", "longs[b]"}),
                  depth);
  if (below(10) == 0)
    return text({"2147483647", "(-2147483648)", "4294967296", "9223372036854775807",
                 "(-9223372036854775807 - 1)"});
  return text({"q", "q", "q", "kv", "kv", "kv", "q_pos", "h", "b", "kv_len", "n", "n", "0", "1",
               "(-1)", "5", "(-9)", "16"});
}

std::string Random::real(int depth) {
  if (depth <= 0)
    return text({"float(q)", "float(kv)", "float(q - kv)", "x", "2.5", "inf", "3e38"});
  return expand(text({"float(I)", "float(I)", "R + R", "R - R", "R * R", "R / R", "R * 0.3",
                      "-2.0 * R", "R * 1e30", "R / -7.0", "-R", "floor(R)", "ceil(R)"}),
                depth);
}

std::string Random::boolean(int depth) {
  if (depth <= 0)
    return text({"(kv <= q)", "(q - kv < n)", "(b == 0)", "flags[kv]", "flags[b]", "True"});
  return expand(text({"I < I", "I <= I", "I > I", "I >= I", "I == I", "I != I", "I < 4", "I >= 0",
                      "R < R", "R >= R", "R == R", "R != R", "B and B", "B or B", "not B", "B ^ B",
                      "B == B", "B if B else B"}),
                depth);
}

Position Random::position() {
  Position at;
  const bool extreme = below(3) == 0;
  for (int64_t &name : at.names)
    name = extreme ? pick<int64_t>({0, lw::maxExtent, below(lw::maxExtent)}) : below(20);
  at.n = below(2) ? below(24) - 8
                  : pick<int64_t>({0, -1, INT32_MIN, INT32_MAX, int64_t{1} << 40,
                                   INT64_MIN + below(20), INT64_MAX - below(20), INT64_MIN});
  at.x = pick<float>({0.5F, -3, 0, 11, INFINITY, -INFINITY, NAN});
  return at;
}

} // namespace lanewise::test
