// Mods that hold doubles, by each route that a value can take to a score.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(SmallDoubles, allDevices());

/// Times a quarter of a second apart, of which float32 can tell none from its neighbours.
void fillTimes(HostTensor &tensor) {
  tensor.generate([](const Dims &, int64_t place) { return 1.7e9 + double(place * 7 % 97) / 4; });
}

TEST_P(SmallDoubles, RowsColumnsAndScalars) {
  const std::string mods = R"j("mask_mod": "t[kv] <= t[q] and t[kv] != 1700000003.5",
    "score_mod": "score + float(t[kv] - start) * 0.125", "scalars": {"start": 1700000000.75},
    "aux": {"t": {"dtype": "f64", "shape": ["?"]}})j";
  for (const int64_t qLen : {70, 1}) {
    Case call(sharpSpec(mods), {1, 2, 1, qLen, 140});
    fillTimes(call["t"]);
    expectMatch(call);
    call.scalars["start"] = 1.7e9 + 20.25;
    expectMatch(call);
  }
}

TEST_P(SmallDoubles, DenseBias) {
  const std::string json = sharpSpec(R"j("score_mod": "score + (bias[q, kv] - 1700000012) / 8",
    "aux": {"bias": {"dtype": "f64", "shape": ["?", "?"]}})j");
  for (const int64_t kvLen : {136, 77}) {
    Case call(json, {1, 1, 1, 70, kvLen});
    fillTimes(call["bias"]);
    expectMatch(call);
  }
}

// Each term is the part of a function's value that float32 would lose.
TEST_P(SmallDoubles, Functions) {
  expectMatch(
      {sharpSpec(R"j("score_mod": "x = double(q) / 7 + 0.1; y = exp(-x) + exp2(-x) + log(x))j"
                 " + log2(x) + tanh(x) + sin(x) + cos(x * 1e9) + sqrt(x) + rsqrt(x)"
                 " + x ** 0.3 + softplus(-x) + silu(x) + min(x, 2) + ceil(x)"
                 R"j(; score * (1 + sin(y * 1e9))")j"),
       {1, 1, 1, 70, 40}});
}

TEST_P(SmallDoubles, ExactRemainders) {
  expectMatch({sharpSpec(R"j("mask_mod": "fmod(kv * 1e20 - q * 3e21, 0.7) < 0.3",)j"
                         R"j("score_mod": "score * fmod(double(q) * -1e200, 1.1 + double(h))")j"),
               {1, 2, 1, 70, 40}});
}

} // namespace
} // namespace lanewise::numeric
