// A scale and a window that each launch gives.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

const std::string given = R"("scale": "s", "window": ["left", "right"],
  "scalars": {"s": 0.3, "left": 40, "right": 2})";

NUMERIC_SUITE(SmallSettings, allDevices());

TEST_P(SmallSettings, Defaults) {
  expectMatch(
      {sharpSpec(given + R"(, "layout": "bshd", "page_size": 16)"), decode(2, 1, 3, {150, 20})});
}

NUMERIC_SUITE(Settings, allDevices());

TEST_P(Settings, ChangeBetweenLaunches) {
  for (const char *mod : {"score", "30 * tanh(score / 30)", "score - 0.02 * (q_pos - kv)"})
    for (const Shape &shape : {Shape{1, 4, 2, 300, 450}, Shape{2, 4, 2, 1, 900}}) {
      const std::string score =
          std::string(mod) == "score" ? "" : R"(, "score_mod": ")" + std::string(mod) + '"';
      Case call(sharpSpec(given + score), shape);
      for (auto [scale, left, right] : {std::tuple<double, int64_t, int64_t>{0x1p-20, 0, 0},
                                        {0.05, 129, 64},
                                        {2.5, (1 << 29) - 1, (1 << 29) - 1}}) {
        call.scalars = {{"s", scale}, {"left", left}, {"right", right}};
        expectMatch(call);
      }
    }
}

TEST_P(Settings, ValuesOutOfRangeAreRefused) {
  Case call(sharpSpec(given), {1, 1, 1, 4, 4});
  for (double scale : {0.0, -1.0, 0x1p21, inf}) {
    call.scalars = {{"s", scale}};
    expectRefused(call, "scalar 's' must be from 2^-20 to 2^20");
  }
  for (const char *side : {"left", "right"})
    for (int64_t reach : {-1, 1 << 29}) {
      call.scalars = {{side, reach}};
      expectRefused(call, std::string("scalar '") + side + "' must be from 0 to 536870911");
    }
}

} // namespace
} // namespace lanewise::numeric
