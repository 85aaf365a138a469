// A mistake in a state update's index tensors. The CPU refuses the launch. On a GPU the reference
// wants NaN in that row, its slots as they were, and the other rows right.
#include "tests/numeric/State.h"

namespace lanewise::numeric {
namespace {

class SmallStateRowFaults : public NumericTest {
protected:
  /// An output starts as a NaN of all ones, which a kernel's differs from.
  void expectNaNTokens(Case &call, const std::string &tensor, int64_t first, int64_t end) {
    expectCaught(call, tensor);
    if (!onGpu())
      return;
    EXPECT_GT(expectOutputsMatch(call).rowsChecked, 0);
    const HostTensor spoilt = slice(call["out"], 0, first, end).clone();
    for (int64_t place = 0; place < spoilt.count(); ++place)
      ASSERT_NE(reinterpret_cast<const int32_t *>(spoilt.data)[place], -1) << "left unwritten";
  }
};

INSTANTIATE_TEST_SUITE_P(, SmallStateRowFaults, testing::ValuesIn(allDevices()), nameOf);

TEST_P(SmallStateRowFaults, RowWithTooManyTokens) {
  Case call =
      stateCase(raggedStateSpec("i16", andFourTokens), 3,
                {.heads = 1, .lengths = {2, 4, 3}, .accepted = true, .intermediates = true});
  call["cu_seqlens"].set({2}, 8);
  expectNaNTokens(call, "cu_seqlens", 2, 8);
  for (const std::string &algorithm : algorithmsOf(GetParam())) {
    call = stateCase(withAlgorithm(raggedStateSpec("f32"), algorithm), 4,
                     {.heads = 2, .lengths = {1, 1, 1, 1}});
    call["cu_seqlens"].set({2}, 3);
    expectNaNTokens(call, "cu_seqlens", 1, 3);
  }
}

TEST_P(SmallStateRowFaults, RowPastTheTokens) {
  Case call = stateCase(raggedStateSpec("i16", andFourTokens), 2, {.heads = 1, .lengths = {3, 2}});
  call["cu_seqlens"].set({2}, 6);
  expectNaNTokens(call, "cu_seqlens", 3, 5);
}

TEST_P(SmallStateRowFaults, MoreAcceptedTokensThanColumns) {
  Case call = stateCase(raggedStateSpec("i16", andFourTokens), 3,
                        {.heads = 1, .lengths = {2, 0, 3}, .acceptedTokens = {4, 5, 4}});
  expectMatch(call);
  call["num_accepted_tokens"].set({2}, 5);
  expectNaNTokens(call, "num_accepted_tokens", 2, 5);
}

TEST_P(SmallStateRowFaults, RowPastTheBuffer) {
  for (const std::string &algorithm : algorithmsOf(GetParam())) {
    Case call = padded(stateCase(withAlgorithm(raggedStateSpec("f32"), algorithm), 3,
                                 {.heads = 2, .intermediates = true}),
                       0);
    const auto rows = double(call["intermediate_states_buffer"].shape[0]);
    call["intermediate_state_indices"].set({0}, rows);
    expectMatch(call);
    call["intermediate_state_indices"].set({1}, rows);
    expectNaNTokens(call, "intermediate_states_buffer", 1, 2);
  }
}

} // namespace
} // namespace lanewise::numeric
