#include "tests/unit/analysis/Harness.h"

#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Passes.h"
#include "compiler/Frontend/Import.h"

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

Answer bound(Region &bounds, const Position &lo, const Position &hi) {
  SmallVector<Datum, 16> box;
  for (auto [least, greatest] : llvm::zip_equal(lo.names, hi.names))
    box.append({least, greatest});
  const SmallVector<Datum> answer =
      interpret(bounds.front(), box,
                [&](Operation *load, ArrayRef<int64_t> at) { return lo.read(load, at); });
  return {std::get<int64_t>(answer[0]) != 0, std::get<int64_t>(answer[1]) != 0};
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
