// The inputs and the reference of the state update. No kernel runs here.
#include "tests/support/ExactState.h"

#include "tests/support/StateInputs.h"
#include "tools/harness/Operation.h"
#include "tools/ops/StateUpdate/Inputs.h"
#include "tools/reference/Philox.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lanewise::harness {
namespace {

using reference::philox;
using reference::PhiloxWords;
using reference::roundStochastically;

// The known answers are those of Random123's tests/kat_vectors.
TEST(Philox, GivesThePublishedAnswers) {
  constexpr uint32_t ones = 0xffffffff;
  const PhiloxWords full = {ones, ones, ones, ones};
  const PhiloxWords pi = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
  const std::array<uint32_t, 2> piKey = {0xa4093822, 0x299f31d0};
  using W = PhiloxWords;
  EXPECT_EQ(philox({}, {}, 7), (W{0x5f6fb709, 0x0d893f64, 0x4f121f81, 0x4f730a48}));
  EXPECT_EQ(philox(full, {ones, ones}, 7), (W{0x5207ddc2, 0x45165e59, 0x4d8ee751, 0x8c52f662}));
  EXPECT_EQ(philox(pi, piKey, 7), (W{0x4dfccaba, 0x190a87f0, 0xc47362ba, 0xb6b5242a}));
  EXPECT_EQ(philox({}, {}, 10), (W{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox(full, {ones, ones}, 10), (W{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox(pi, piKey, 10), (W{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  EXPECT_EQ(reference::roundingWord(0, 2, 6, 10), 0xbc57ac4c);
  EXPECT_EQ(reference::roundingWord(0x500000007, 0x300000009, 1, 7),
            philox({8, 3, 0, 0}, {7, 5}, 7)[1]);
}

TEST(Philox, RoundsWithoutBias) {
  for (float value : {1.2345678F, -77.777F, 0x1.68p-22F}) {
    double sum = 0;
    for (uint32_t word = 0; word < 8192; ++word)
      sum += roundStochastically(value, word + 0xabc00000);
    EXPECT_EQ(sum / 8192, value);
  }
  EXPECT_EQ(roundStochastically(65520, 8191), INFINITY);
  EXPECT_TRUE(std::isnan(roundStochastically(NAN, 8191)));
}

using Change = void (*)(Tensors &);

struct Update {
  explicit Update(const std::string &keys, const StateShape &shape = {}, Change change = nullptr)
      : spec(parseSpec("{" + keys + R"("op": "state_update", "dtype": "f32", "dim": 2,
                                       "dstate": 16})",
                       "spec")),
        tensors(randomInputs(spec, {.batch = 2, .own = shape}, {}, 0)) {
    if (change)
      change(tensors);
    addOutputs(spec, tensors);
    before = snapshot(spec, tensors);
  }

  HostTensor &operator[](const std::string &name) { return tensors.at(name); }
  int64_t slot(int64_t b) { return tensors.at("state_batch_indices").integer({b}); }

  /// Stores what a faultless kernel would, for a float state, and gives the state before rounding.
  std::vector<double> solve() {
    before = snapshot(spec, tensors);
    reference::ExactState exact(spec, viewsOf(tensors));
    std::vector<double> out = exact.step(viewsOf(tensors));
    tensors.at("out").generate([&](const Dims &, int64_t place) { return out[place]; });
    storeState([&](int64_t place) { return exact.values[place]; });
    return exact.values;
  }

  void storeState(const std::function<double(int64_t)> &value) {
    const HostTensor &state = tensors.at("state");
    for (int64_t place = 0; place < state.count(); ++place)
      if (double stored = value(place); !std::isnan(stored))
        reference::storeReal(state.dtype, state.data + place * bytesOf(state.dtype), stored);
  }

  /// The first fault, else the first mismatch, else "".
  std::string verdict() const {
    reference::CheckReport report = check(spec, before, tensors);
    const Names &causes = report.inputFaults.empty() ? report.mismatches : report.inputFaults;
    return causes.empty() ? "" : causes.front();
  }

  Spec spec;
  Tensors tensors, before;
};

#define EXPECT_NAMES(update, cause)                                                                \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, (update).verdict())

TEST(StateReference, MatchesAStepWorkedByHand) {
  Update update(R"("dt_softplus": true, "tokens": 2, )", {.spareSlots = 0});
  const std::map<std::string, double> values = {{"state", 8}, {"dt", -1}, {"dt_bias", 1},
                                                {"A", -1},    {"B", 3},   {"C", 0.5},
                                                {"x", 2},     {"D", 5},   {"z", 1}};
  for (const auto &[name, value] : values)
    update[name].fill(value);
  // The step is ln 2, so each token halves the state.
  double first = 4 + 6 * std::log(2), second = first / 2 + 6 * std::log(2);
  reference::ExactState exact(update.spec, viewsOf(update.tensors));
  std::vector<double> out = exact.step(viewsOf(update.tensors));
  EXPECT_NEAR(out.front(), (8 * first + 10) / (1 + std::exp(-1)), 1e-12);
  EXPECT_NEAR(out.back(), (8 * second + 10) / (1 + std::exp(-1)), 1e-12);
  EXPECT_NEAR(exact.values.back(), second, 1e-12);
}

TEST(StateReference, EvaluatesBothMods) {
  Update update(R"("dt_mod": "0", "gate_mod": "1000 * b + 100 * t + 10 * h + d + z", "tokens": 3,)",
                {.z = false, .spareSlots = 0});
  std::vector<double> was = reference::loadState(update.spec, viewsOf(update.tensors));
  EXPECT_EQ(update.solve(), was);
  EXPECT_EQ(update["out"].get({1, 2, 3, 1}), 1231);
}

TEST(StateCheck, PassesEachArrangement) {
  for (const auto &[shape, change] : std::vector<std::pair<StateShape, Change>>{
           {},
           {{.groups = 2, .dtPerHead = false, .aPerHead = false}, fuseProjection},
           {{.heads = 1, .lengths = {0, 2}}, dropSingleHeads},
           {{.indexDType = DType::I64, .destinations = true},
            [](Tensors &given) { misplaceRow(given, 1); }},
           {{.packed = true, .spareTokens = 1, .accepted = true},
            [](Tensors &given) { padRow(given, 0); }}}) {
    Update update(R"("tokens": 3, )", shape, change);
    EXPECT_NAMES(update, "out at b=");
    update.solve();
    if (shape.spareTokens > 0)
      update["out"].view({8}, {1}, update["out"].count() - 8).poison();
    EXPECT_EQ(update.verdict(), "");
  }
}

TEST(StateCheck, NamesSmallErrorsAndStrayWrites) {
  Update update("");
  update.solve();
  double state = update["state"].get({update.slot(1), 2, 1, 5});
  update["state"].set({update.slot(1), 2, 1, 5}, state + 2e-5);
  EXPECT_NAMES(update, "state at b=1, t=0, h=2, d=1, n=5");
  update["out"].set({0, 3, 1}, update["out"].get({0, 3, 1}) + 1e-3);
  EXPECT_NAMES(update, "out at b=0, t=0, h=3, d=1");

  Update spare("", {.slotIndices = false});
  spare.solve();
  spare["state"].set({3, 1, 0, 7}, NAN);
  EXPECT_NAMES(spare, "state[3, 1, 0, 7] changed");
}

TEST(StateCheck, HoldsStochasticRoundingToItsWord) {
  Update update(R"("state_dtype": "f16", )", {.randSeed = -5});
  std::vector<double> exact = update.solve();
  EXPECT_NAMES(update, "state at b=0");
  for (int rounds : {10, 7}) {
    update.storeState([&](int64_t place) {
      return roundStochastically(float(exact[place]),
                                 reference::roundingWord(-5, place, place % 16, rounds));
    });
    EXPECT_EQ(update.verdict().empty(), rounds == 10);
  }
}

TEST(StateCheck, HoldsAnI16StateToItsScale) {
  Update update(R"("state_dtype": "i16", "dt_mod": "0", "gate_mod": "0", )", {.spareSlots = 0});
  update["state"].generate([](const Dims &index, int64_t) { return index[3] == 0 ? -4 : 1; });
  update["state_scale"].fill(32767);
  update.before = snapshot(update.spec, update.tensors);
  update["out"].fill(0);
  EXPECT_NAMES(update, "state_scale at b=0");
  update["state_scale"].fill(4);
  for (double code : {8191, 8192}) {
    update.storeState([&](int64_t place) { return place % 16 == 0 ? -32767 : code; });
    EXPECT_EQ(update.verdict().empty(), code == 8192);
  }
}

TEST(StateCheck, NamesFaultsInTheIndices) {
  Update update(R"("tokens": 2, )", {.destinations = true, .lengths = {2, 2}});
  const HostTensor &destinations = update["dst_state_batch_indices"];
  update["cu_seqlens"].set({1}, 3);
  EXPECT_NAMES(update, "cu_seqlens gives row 0 3 tokens");
  update["cu_seqlens"].set({1}, 9);
  EXPECT_NAMES(update, "cu_seqlens[1] is 9, outside [0, 4]");
  update["cu_seqlens"].set({1}, 2);
  destinations.set({0}, destinations.get({1}));
  EXPECT_NAMES(update, "rows 0 and 1 share a destination");
  destinations.set({0}, double(update.slot(1)));
  EXPECT_NAMES(update, "which row 1 reads");
}

TEST(StateCheck, WantsNaNAndNoStateFromARowAtFault) {
  Update update(R"("tokens": 2, )", {.acceptedTokens = {1, 3}});
  std::vector<double> was = reference::loadState(update.spec, viewsOf(update.tensors));
  update.solve();
  EXPECT_NAMES(update, "num_accepted_tokens[1] is 3, but state_batch_indices has 2 columns");
  EXPECT_TRUE(check(update.spec, update.before, update.tensors).mismatches.empty());
  int64_t slot = update["dst_state_batch_indices"].integer({1, 1});
  EXPECT_EQ(update["state"].get({slot, 0, 0, 0}), was[slot * 128]);
  update["out"].set({1, 1, 0, 0}, 0);
  EXPECT_EQ(check(update.spec, update.before, update.tensors).mismatches.size(), 1);
}

TEST(StateWork, CountsEachUsedSlotTwice) {
  Update update("", {.z = false, .d = false, .dtBias = false},
                [](Tensors &given) { padRow(given, 1); });
  reference::Work work = operationOf(update.spec).work(update.spec, update.tensors, {});
  // One row's state, then x and out, B and C, dt, A and the indices.
  EXPECT_EQ(work.bytes, 4 * (2 * 128 + 2 * 16 + 2 * 32 + 8 + 4 + 2));
  EXPECT_EQ(work.flop, 5 * 2 * 128);
}

} // namespace
} // namespace lanewise::harness
