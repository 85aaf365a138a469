#include "tests/unit/api/Launch.h"

namespace lanewise::test {
namespace {

/// Three rows of six heads in two groups, with a T of `steps`.
Launch update(const std::string &keys = "", int64_t steps = 1, const char *target = "sm_90a") {
  Launch launch(R"({"op": "state_update", "dtype": "f16", "dim": 5, "dstate": 16)" + keys + "}",
                target);
  launch.set("state", {9, 6, 5, 16}).set("A", {6, 5, 16}, {1, 0, 0});
  for (const char *name : {"x", "dt", "out"})
    launch.set(name, {3, steps, 6, 5});
  launch.set("B", {3, steps, 2, 16}).set("C", {3, steps, 2, 16});
  return launch;
}

Launch fourTokens() { return update(R"(, "tokens": 4)", 4); }
Launch scaled() { return update(R"(, "state_dtype": "i16")"); }

TEST(StateSignature, TakesEachForm) {
  EXPECT_EQ(update().verdict(), "");
  EXPECT_EQ(update().set("x", {3, 6, 5}, {99, 5, 1}, 2).set("B", {3, 2, 16}).verdict(), "");
  Launch flat = scaled();
  flat.set("state", {9, 5, 16}).set("state_scale", {9, 5}).set("A", {5, 16}).set("D", {5});
  for (const char *name : {"x", "dt", "z", "out"})
    flat.set(name, {3, 5});
  EXPECT_EQ(flat.set("B", {3, 16}).set("C", {3, 16}).verdict(), "");
  EXPECT_EQ(scaled().set("state_scale", {9, 6, 5}).verdict(), "");
  EXPECT_EQ(scaled().set("state_scale", {9, 6, 5, 1}).verdict(), "");
  EXPECT_EQ(
      update(R"(, "tokens": 4)").set("cu_seqlens", {3}).set("state_batch_indices", {2}).verdict(),
      "");
  EXPECT_EQ(update("", 1, "cpu").set("state", {9, 6, 5, 16}, {}, 2).verdict(), "");
}

TEST(StateSignature, ShowsFormulasTheFullShape) {
  const Signature signature{
      {{.name = "t", .dtype = DType::I32, .rank = 3, .lackedAxes = {{1}}, .mayBeI64 = true}}};
  const Binder binder(signature, {kDLCPU, 0});
  const Tensor tensor(64, DType::I64, {4, 5}, {7, 1});
  Arguments arguments;
  arguments.tensor("t", tensor);
  Binder::Tensors bound;
  Slots slots;
  binder.bind(arguments.view(), Binder::Data::Required, bound, slots);
  const std::map<std::string, int64_t> wanted = {
      {"t.size[0]", 4},   {"t.size[1]", 1},   {"t.size[2]", 5}, {"t.stride[0]", 7},
      {"t.stride[1]", 0}, {"t.stride[2]", 1}, {"t.bytes", 8},   {"t.rank", 2}};
  for (const auto &[name, value] : wanted)
    EXPECT_EQ(slots[binder.inputs().at(name)], value) << name;
}

TEST(StateSignature, TakesIndicesOfEitherWidth) {
  const char *name = "state_batch_indices";
  EXPECT_EQ(update().set(name, {3}).retype(name, DType::I64).verdict(), "");
  EXPECT_TRUE(refuses(update().set(name, {3}).retype(name, DType::I16),
                      "'state_batch_indices' must have dtype i32 or i64"));
  EXPECT_TRUE(refuses(update().set(name, {3}, {}, 4).retype(name, DType::I64),
                      "'state_batch_indices' must start at a multiple of its element size, 8"));
  EXPECT_TRUE(refuses(
      update().set(name, {3}).retype(name, DType::I64).setOver("out", name, {3, 6, 5}, {}, 16),
      "'out' is written, so it must not overlap 'state_batch_indices'"));
}

TEST(StateSignature, TakesIndicesToSpare) {
  Launch launch = update();
  launch.set("state_batch_indices", {7, 2}).set("dst_state_batch_indices", {5, 1});
  EXPECT_EQ(launch.set("num_accepted_tokens", {4}).set("intermediate_state_indices", {8}).verdict(),
            "");
}

TEST(StateSignature, WantsASlotForEachRowWithoutIndices) {
  Launch launch = update();
  EXPECT_TRUE(refuses(launch.set("state", {2, 6, 5, 16}), "'state' must have a slot for each row"));
  EXPECT_EQ(launch.set("state_batch_indices", {3}).verdict(), "");
}

TEST(StateSignature, RefusesWrongShapes) {
  const std::vector<std::tuple<std::string, Sizes, std::string>> faults = {
      {"x", {5}, "must have rank 4, 3 or 2"},
      {"x", {3, 5}, "must have state's head count in its shape (batch, [T,] [heads,] dim)"},
      {"x", {3, 2, 6, 5}, "must have a T of tokens = 1"},
      {"x", {1 << 27, 6, 5}, "is too large: batch * heads * dim must be below 2^31"},
      {"out", {2, 6, 5}, "must have x's batch size"},
      {"z", {3, 6, 4}, "must have dim = 5"},
      {"state", {9, 6, 5, 32}, "must have dstate = 16"},
      {"A", {5, 16}, "must have state's head count"},
      {"dt_bias", {6, 4}, "must have dim = 5"},
      {"B", {3, 4, 16}, "must have a group count that divides state's head count"},
      {"B", {3, 0, 16}, "must have a group count that divides state's head count"},
      {"C", {3, 3, 16}, "must have B's group count"},
      {"cu_seqlens", {0}, "must have rows + 1 entries"},
      {"cu_seqlens", {1 << 27}, "is too large: rows * heads * dim"},
      {"state_batch_indices", {2}, "must have x's batch size"},
      {"dst_state_batch_indices", {3, 0}, "must have at least one column"},
      {"rand_seed", {2}, "must have exactly one int64"}};
  for (const auto &[name, sizes, cause] : faults)
    EXPECT_TRUE(refuses(update().set(name, sizes), "'" + name + "' " + cause));
  EXPECT_TRUE(refuses(update().set("state", {9, 6, 5, 16}, {}, 2),
                      "'state' must start at a multiple of 16"));
  EXPECT_TRUE(
      refuses(update().setOver("out", "x", {3, 1, 6, 5}), "'out' is written, so it must not"));
}

TEST(StateSignature, RefusesAMisusedSeed) {
  EXPECT_EQ(update().set("rand_seed", {1}).verdict(), "");
  EXPECT_EQ(update().set("rand_seed", {}).verdict(), "");
  EXPECT_TRUE(refuses(update().set("rand_seed", {1}).retype("rand_seed", DType::I32),
                      "'rand_seed' must have dtype i64"));
  EXPECT_TRUE(refuses(scaled().set("state_scale", {9, 6, 5}).set("rand_seed", {1}),
                      "'rand_seed' excludes 'state_scale'"));
  EXPECT_TRUE(
      refuses(update(R"(, "state_dtype": "bf16")").set("rand_seed", {1}),
              "'rand_seed' needs an f16 state for stochastic rounding, but the state is bf16"));
}

TEST(StateSignature, WantsScalesExactlyForI16) {
  EXPECT_TRUE(refuses(scaled(), "'state_scale' is missing: an i16 state needs it"));
  EXPECT_TRUE(refuses(update().set("state_scale", {9, 6, 5}), "'state_scale' needs an i16 state"));
  Launch launch = scaled();
  launch.scalar("disable_state_update", 1);
  launch.set("state_scale", {9, 6, 5}).set("intermediate_states_buffer", {4, 2, 6, 5, 16});
  EXPECT_TRUE(refuses(launch, "'intermediate_state_scales' is missing"));
  EXPECT_TRUE(
      refuses(launch.set("intermediate_state_scales", {3, 2, 6, 5}),
              "'intermediate_state_scales' must have intermediate_states_buffer's row count"));
  EXPECT_EQ(launch.set("intermediate_state_scales", {4, 2, 6, 5}).verdict(), "");
  EXPECT_TRUE(refuses(launch.drop("intermediate_states_buffer"),
                      "'intermediate_state_scales' is given, so"));
}

TEST(StateSignature, RefusesMoreTokensThanCacheSteps) {
  const char *buffer = "intermediate_states_buffer";
  Launch launch = fourTokens();
  launch.scalar("disable_state_update", 1);
  EXPECT_EQ(launch.set(buffer, {3, 4, 6, 5, 16}).scalar("cache_steps", 4).verdict(), "");
  EXPECT_TRUE(refuses(fourTokens().set(buffer, {3, 3, 6, 5, 16}),
                      "'intermediate_states_buffer' must have cache_steps of at least tokens = 4"));
  EXPECT_EQ(fourTokens().scalar("cache_steps", 3).verdict(),
            "scalar 'cache_steps' must be at least tokens = 4, or 0; it is 3");
}

TEST(StateSignature, WantsTablesForAcceptedTokens) {
  const std::string cause = "'num_accepted_tokens' needs 2-D indices";
  Launch launch = fourTokens();
  EXPECT_TRUE(refuses(launch.set("num_accepted_tokens", {3}), cause));
  EXPECT_TRUE(refuses(launch.set("state_batch_indices", {3}), cause));
  launch.set("state_batch_indices", {3, 3});
  EXPECT_TRUE(refuses(launch.set("dst_state_batch_indices", {3}), cause));
  EXPECT_TRUE(refuses(launch.set("dst_state_batch_indices", {3, 3}),
                      "'dst_state_batch_indices' must have a destination for each token"));
  EXPECT_EQ(launch.set("dst_state_batch_indices", {3, 4}).verdict(), "");
}

TEST(StateSignature, RefusesUnclearDestinations) {
  const char *destinations = "dst_state_batch_indices";
  EXPECT_TRUE(refuses(fourTokens().set(destinations, {3, 4}),
                      "'dst_state_batch_indices' has several columns"));
  EXPECT_EQ(fourTokens().set(destinations, {3, 1}).verdict(), "");
  EXPECT_EQ(fourTokens().set(destinations, {3, 4}, {1, 0}).verdict(), "");
  EXPECT_EQ(update().set(destinations, {3, 4}).verdict(), "");

  for (const int64_t tokens : {1, 4}) {
    Launch accepted = tokens == 1 ? update() : fourTokens();
    accepted.set("num_accepted_tokens", {3});
    EXPECT_EQ(accepted.set("state_batch_indices", {3, 1}).verdict(), "");
    EXPECT_TRUE(refuses(accepted.set("state_batch_indices", {3, 4}),
                        "'num_accepted_tokens' needs 'dst_state_batch_indices'"));
    EXPECT_EQ(accepted.scalar("disable_state_update", 1).verdict(), "");
  }

  Launch buffered = fourTokens();
  EXPECT_TRUE(refuses(buffered.set("intermediate_states_buffer", {3, 4, 6, 5, 16}),
                      "'intermediate_states_buffer' needs 'disable_state_update'"));
  EXPECT_EQ(buffered.set(destinations, {3}).verdict(), "");
}

} // namespace
} // namespace lanewise::test
