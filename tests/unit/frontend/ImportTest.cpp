#include "compiler/Frontend/Import.h"
#include "dialects/Lw/Lw.h"
#include "tests/unit/frontend/Specs.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Verifier.h"

#include <cmath>

using namespace mlir;

namespace lanewise::test {
namespace {

/// Upstream's folders, which refuse or give poison where an op is undefined, and those they lack.
Attribute fold(Operation &op, ArrayRef<Attribute> operands) {
  const Type type = op.getResult(0).getType();
  if (isa<lw::FloorDivOp, lw::ModOp>(op)) {
    const auto x = static_cast<double>(cast<IntegerAttr>(operands[0]).getInt());
    const auto y = static_cast<double>(cast<IntegerAttr>(operands[1]).getInt());
    const double value = isa<lw::ModOp>(op) ? x - (std::floor(x / y) * y) : std::floor(x / y);
    return IntegerAttr::get(type, static_cast<int64_t>(value));
  }
  if (isa<math::RsqrtOp>(op))
    return FloatAttr::get(type, 1 / std::sqrt(cast<FloatAttr>(operands[0]).getValueAsDouble()));
  SmallVector<OpFoldResult> results;
  if (failed(op.fold(operands, results)) || results.empty())
    return {};
  if (const auto value = dyn_cast<Value>(results[0])) {
    const auto found = llvm::find(op.getOperands(), value);
    return found == op.getOperands().end() ? Attribute()
                                           : operands[found - op.getOperands().begin()];
  }
  return cast<Attribute>(results[0]);
}

class Import : public testing::Test {
protected:
  lw::Attends import(const Spec &spec) {
    module = importSpec(context, spec);
    EXPECT_TRUE(succeeded(verify(*module)));
    return *module->getOps<lw::Attends>().begin();
  }

  /// At b = 1, h = 2, q = 3, q_len = 10, kv_len = 14, q_start = 20, kv_start = 30, score = 0.5.
  Attribute evaluate(Region &region, int64_t kv = 5) {
    Builder builder(&context);
    const std::array<int64_t, lw::Score> names = {1, 2, 3, kv, 10, 14, 20, 30};
    DenseMap<Value, Attribute> values;
    for (const BlockArgument argument : region.getArguments())
      values[argument] = argument.getArgNumber() == lw::Score
                             ? Attribute(builder.getF32FloatAttr(0.5))
                             : builder.getI64IntegerAttr(names[argument.getArgNumber()]);
    for (Operation &op : region.front().without_terminator()) {
      const auto operands =
          llvm::map_to_vector(op.getOperands(), [&](Value v) { return values.at(v); });
      const Attribute value = fold(op, operands);
      if (!isa_and_present<IntegerAttr, FloatAttr>(value))
        return {};
      values[op.getResult(0)] = value;
    }
    return values.at(region.front().getTerminator()->getOperand(0));
  }

  void expectTrue(std::initializer_list<const char *> masks) {
    Spec spec = parseSpec(specWith(""), "s.json");
    for (const char *mask : masks) {
      spec.set(key::maskMod, mask);
      EXPECT_TRUE(evaluate(import(spec).getMask()) == BoolAttr::get(&context, true)) << mask;
    }
  }

  /// One character a key: whether query 3, at position 7, keeps it.
  std::string keptBy(const std::string &members) {
    Region &mask = import(parseSpec(specWith(members), "s.json")).getMask();
    std::string kept;
    for (int kv = 0; kv < 14; ++kv)
      kept += cast<BoolAttr>(evaluate(mask, kv)).getValue() ? '#' : '.';
    return kept;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
};

TEST_F(Import, NamesAndLiterals) {
  expectTrue({"b == 1 and h == 2 and q == 3 and kv == 5 and q_len == 10 and kv_len == 14",
              "q_start == 20 and kv_start == 30 and q_pos == 7",
              "0xFf == 255 and 0o17 == 15 and 0b1_01 == 5 and 1_000 == 1e3 and 0xe+1 == 15",
              ".5 == 5e-1 and 2. == 2 and 00 == 0 and inf > 3e38 and -inf < -3e38"});
}

TEST_F(Import, BindingsAndLines) {
  expectTrue({"d = kv - q; d = d * d; d == 4;", "q = 0; q == 0 and q_pos == 7",
              "d = kv # a comment\r\n-d == -5", "d = kv\n(d) == 5", "d = (kv\n- q)\nd == 2",
              "d = kv \\\n - q\nd\n== 2", "d = kv -\n q\nd == 2"});
}

TEST_F(Import, Precedence) {
  expectTrue({"1 + q * kv == 16", "kv - q - 1 == 1", "-q ** 2 == -9", "2 ** q ** 2 == 512",
              "2 ** -1 * 4 == 2", "1 << q + 1 == 16", "1 | 6 ^ q & kv == 7", "4 & 1 << 2 == 4",
              "not q > kv", "True or True and False", "not (not False and False)",
              "(1 if True else 2 if False else 3) == 1", "not (True or True if False else False)",
              "1 < q <= 3 < kv != 6", "not 1 < kv < q", "kv >= 5 > q", "~q + 1 == -3"});
}

TEST_F(Import, Arithmetic) {
  expectTrue({"kv / 2 == 2.5", "-kv // 2 == -3", "-kv % q == 1", "-5.5 // 2 == -3",
              "-5.5 % 2 == 0.5", "5.5 % -2 == -0.5", "q / 0 == inf", "True + True == 2",
              "-True == -1", "+True & 3 == 1", "(q < kv) * 2.5 == 2.5", "False < True",
              "0x7fffffffffffffff + b < 0"});
}

TEST_F(Import, Powers) {
  expectTrue({"q ** 0 == 1", "q ** 1 == 3", "q ** 39 == 4052555153018976267", "h ** 64 == 0",
              "n = 5; q ** n & 255 == 243", "h ** -2 == 0.25", "(-2.0) ** 3 == -8",
              "2.0 ** 20 == 1048576", "2 ** -h == 0.25", "4 ** 0.5 == 2"});
}

TEST_F(Import, BitsAndShifts) {
  expectTrue({"~(q > kv)", "(q < kv) & (b < h)", "(q > kv) | True", "not True ^ True",
              "True & 2 == 0", "b << 63 < 0", "b << 64 == 0", "b << kv * 100 == 0", "q << -1 == 3",
              "q >> -h == 3", "q >> 64 == 0", "-q >> 1000 == -1", "-kv >> b == -3"});
}

TEST_F(Import, Functions) {
  expectTrue({"min(kv, q, 4) == 3",
              "max(q, 3.5) == 3.5",
              "max(False, True)",
              "not min(True, False)",
              "max(inf - inf, 1) == 1",
              "abs(q - kv) == 2",
              "abs(-0.5) == 0.5",
              "clamp(kv, 0, q) == 3",
              "clamp(0, kv, q) == 3",
              "where(q < kv, 1, 2.5) == 1",
              "floor(-0.5) == -1",
              "ceil(0.5) == 1",
              "floor(q) & 1 == 1",
              "exp(0) == 1",
              "exp2(q) == 8",
              "log(1) == 0",
              "log2(8) == 3",
              "sqrt(4) == 2",
              "rsqrt(4) == 0.5",
              "0.84 < sin(1) < 0.85",
              "0.54 < cos(1) < 0.55",
              "0.76 < tanh(1) < 0.77",
              "0.73 < sigmoid(1) < 0.74",
              "nan = inf - inf; nan != nan and not (nan == nan or nan < 0 or nan >= 0)"});
}

TEST_F(Import, Conversions) {
  expectTrue({"int(2.9) == 2", "int(-kv / 2) == -2", "int(True) == 1", "int(inf - inf) == 0",
              "int(inf) == 0x7fffffffffffffff", "int(-1e30) == -0x7fffffffffffffff - 1",
              "float(16777217) == 16777216"});
}

TEST_F(Import, Doubles) {
  expectTrue({"double(16777217) != 16777216", "double(0.1) != float(0.1)",
              "double(q) * 1e300 < inf", "double(b) / 10 == 0.1", "x = -0.1; double(b) * x == -0.1",
              "double(True) == 1", "double(q) ** -2 == 1 / double(9)",
              "double(2) ** 60.0 == 1 << 60", "int(double(1e18) + 128) == 1000000000000000128",
              "int(double(-1e300)) < 0", "where(q < kv, 0.1, double(0)) == 0.1",
              "floor(double(b) - 1e-12) == 0", "fmod(-7, q) == -1", "fmod(1, double(0.1)) > 0.09"});
}

TEST_F(Import, ScoreIsAFloat) {
  Spec spec = declarations();
  for (const auto &[mod, value] : {std::pair{"score * q", 1.5}, std::pair{"kv", 5.0}}) {
    spec.set(key::scoreMod, mod);
    EXPECT_EQ(cast<FloatAttr>(evaluate(import(spec).getScore())).getValueAsDouble(), value);
  }
}

TEST_F(Import, BuiltInMasksAlignToTheBottomRight) {
  EXPECT_EQ(keptBy(R"("causal": true)"), "########......");
  EXPECT_EQ(keptBy(R"("window": [2, 1])"), ".....####.....");
  EXPECT_EQ(keptBy(R"("window": [0, null])"), ".......#######");
  EXPECT_EQ(keptBy(R"("causal": true, "window": [4, 2], "mask_mod": "kv != 5")"), "...##.##......");
}

TEST_F(Import, LoadsKeepTheirOrderAndPlace) {
  Spec spec = declarations();
  spec.set(key::maskMod,
           "a = doc[q]\ndoc[q] < doc[kv] < span if keep[0] else bias[h][q, kv] > cap");
  std::string loads;
  import(spec).walk([&](lw::AuxLoadOp load) {
    const auto loc = cast<FileLineColLoc>(load.getLoc());
    llvm::raw_string_ostream(loads) << load.getTensor() << '@' << loc.getFilename().getValue()
                                    << ':' << loc.getLine() << ':' << loc.getColumn() << ' ';
  });
  EXPECT_EQ(
      loads,
      "doc@mask_mod:1:5 doc@mask_mod:2:1 doc@mask_mod:2:10 keep@mask_mod:2:28 bias@mask_mod:2:41 ");
}

} // namespace
} // namespace lanewise::test
