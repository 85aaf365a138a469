#include "tests/unit/frontend/Specs.h"

namespace lanewise::test {
namespace {

Spec stateSpec(const std::string &members) {
  return parseSpec(R"({"op": "state_update", "dtype": "f16", )" + members + "}", "s.json");
}

const std::string sizes = R"("dim": 64, "dstate": 128)";

TEST(StateSpec, FillsInDefaults) {
  const Spec spec = stateSpec(sizes + R"(, "example": {"batch": 2, "heads": 8, "groups": 4})");
  EXPECT_EQ(normalise(spec), normalise(stateSpec(sizes + R"(, "state_dtype": "f16",
      "weight_dtype": "f16", "a_dtype": "f32", "dt_softplus": false, "tokens": 1,
      "b_dtype": "f16", "c_dtype": "f16", "z_dtype": "f16", "d_dtype": "f16",
      "dt_bias_dtype": "f16",
      "philox_rounds": 10, "algorithm": "auto", "dt_mod": null, "gate_mod": null)")));
}

TEST(StateSpec, EveryKeyChangesTheNormalForm) {
  const std::string plain = normalise(stateSpec(sizes));
  for (const char *key :
       {R"("state_dtype": "i16")", R"("weight_dtype": "f32")", R"("a_dtype": "bf16")",
        R"("b_dtype": "f32")", R"("c_dtype": "f32")", R"("z_dtype": "bf16")", R"("d_dtype": "f32")",
        R"("dt_bias_dtype": "f32")", R"("dt_softplus": true)", R"("tokens": 2)",
        R"("philox_rounds": 5)", R"("algorithm": "horizontal")", R"("dt_mod": "dt * t")",
        R"("gate_mod": "y + z")", R"("scalars": {"q": 1})"}) {
    const std::string normal = normalise(stateSpec(sizes + ", " + key));
    EXPECT_NE(normal, plain) << key;
    EXPECT_EQ(normalise(parseSpec(normal, "normal")), normal);
  }
}

TEST(StateSpec, NamesEachFault) {
  const auto with = [](const char *keys) { return sizes + ", " + keys; };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("dstate": 16)", "missing key 'dim'"},
      {R"("dim": 1)", "missing key 'dstate'"},
      {R"("dim": 65537, "dstate": 16)", "dim: must be an integer from 1 to 65536"},
      {R"("dim": 1, "dstate": 8)", "dstate: must be a multiple of 8 from 16 to 256, but is 8"},
      {R"("dim": 1, "dstate": 20)", "dstate: must be a multiple of 8 from 16 to 256, but is 20"},
      {with(R"("tokens": 65)"), "tokens: must be an integer from 1 to 64"},
      {with(R"("philox_rounds": 0)"), "philox_rounds: must be an integer from 1 to 64, but is 0"},
      {with(R"("philox_rounds": -1)"), "philox_rounds: must be an integer from 1 to 64"},
      {with(R"("state_dtype": "i8")"), "state_dtype: must be 'f16', 'bf16', 'f32' or 'i16'"},
      {with(R"("weight_dtype": "i16")"), "weight_dtype: must be 'f16', 'bf16' or 'f32'"},
      {with(R"("d_dtype": "i16")"), "d_dtype: must be 'f16', 'bf16' or 'f32'"},
      {with(R"("algorithm": "fast")"),
       "algorithm: must be 'auto', 'simple', 'vertical' or 'horizontal', but is 'fast'"},
      {with(R"("algorithm": "vertical", "tokens": 2)"),
       "'vertical' takes one token, but 'tokens' is 2"},
      {with(R"("algorithm": "horizontal", "tokens": 4)"), "'horizontal' takes one token"},
      {with(R"("dt_softplus": true, "dt_mod": "dt")"),
       "'dt_softplus' and 'dt_mod' exclude each other"},
      {with(R"("example": {"heads": 6, "groups": 4})"),
       "heads (6) must be a multiple of groups (4)"},
      {with(R"("example": {"heads": 6, "groups": 0})"), "groups: must be an integer from 1"},
      {with(R"("head_dim": 64)"), "belongs to op 'attention', not to 'state_update'"},
      {with(R"("dt_mod": "z")"), "dt_mod:1:1: a dt mod cannot read 'z'; only a gate mod can"},
      {with(R"("gate_mod": "dt")"), "a gate mod cannot read 'dt'; only a dt mod can"},
      {with(R"("gate_mod": "y > 0")"), "a gate mod's value must be a number"},
      {with(R"("dt_mod": "q_pos")"), "unknown name 'q_pos'"},
      {with(R"("scalars": {"t": 1})"), "'t' is reserved: it is a built-in name of mods"},
      {with(R"("scalars": {"A": 1})"), "'A' is reserved: it is an argument of the op"}};
  for (const auto &fault : cases) {
    const std::string error = errorOf([&] { stateSpec(fault.first); });
    EXPECT_NE(error.find(fault.second), std::string::npos) << error;
  }
}

TEST(StateSpec, ReservesNothingInAttention) {
  for (const char *keys :
       {R"("scalars": {"t": 1, "dt": 1.0, "y": 2, "state": 3}, "score_mod": "t * dt + y + state")",
        R"("aux": {"silu": {"dtype": "f32", "shape": [4]}}, "score_mod": "silu[h] + 1")",
        R"("scalars": {"softplus": 1.0}, "score_mod": "silu = 2; softplus * silu")"})
    EXPECT_EQ(errorOf([&] { parseSpec(specWith(keys), "s.json"); }), "no error");
}

} // namespace
} // namespace lanewise::test
