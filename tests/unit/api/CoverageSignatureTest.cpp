// An aux tensor is refused exactly where the shapes and scalars prove it too short.
#include "tests/unit/api/Launch.h"

namespace lanewise::test {
namespace {

std::string declarations(bool strict = false) {
  return std::string(R"(, "scalars": {"n": 12}, "aux": {"u": {"dtype": "i32", "shape": ["?"]},
    "t": {"dtype": "i32", "shape": ["?"], "strict": )") +
         (strict ? "true" : "false") + "}}}";
}

/// Three rows, six heads, 10 queries and 20 keys. `keys` are members of the spec.
Launch attention(const std::string &keys, bool strict = false) {
  Launch launch(R"({"op": "attention", "dtype": "f16", "head_dim": 8, )" + keys +
                    declarations(strict),
                "cpu");
  launch.set("q", {3, 6, 10, 8}).set("out", {3, 6, 10, 8});
  launch.set("k", {3, 2, 20, 8}).set("v", {3, 2, 20, 8});
  return launch;
}

std::string score(const std::string &mod) { return R"("score_mod": ")" + mod + "\""; }
std::string mask(const std::string &mod) { return R"("mask_mod": ")" + mod + "\""; }

/// The least length of `t`, from 2, that the launch takes.
int64_t leastLength(auto &&launch) {
  int64_t length = 2;
  launch.set("u", {999});
  while (refuses(launch.set("t", {length}), "'t' is too short"))
    ++length;
  EXPECT_EQ(launch.verdict(), "");
  return length;
}

TEST(Coverage, FollowsTheIndex) {
  const std::vector<std::pair<std::string, int64_t>> cases = {{"b", 3},
                                                              {"h", 6},
                                                              {"q", 10},
                                                              {"kv", 20},
                                                              {"kv + 1", 21},
                                                              {"q - kv", 19},
                                                              {"q - kv + n", 22},
                                                              {"kv // 8", 3},
                                                              {"(q - kv) // 4", 5},
                                                              {"q_pos", 20},
                                                              {"kv_len", 21},
                                                              {"b * q_len + q + q_start", 30},
                                                              {"kv >> 2", 5},
                                                              {"(q - 10) % 7", 7},
                                                              {"clamp(kv - q, -3, 4) + 3", 8},
                                                              {"-7", 7},
                                                              {"u[kv]", 2},
                                                              {"min(kv, u[0])", 2}};
  for (const auto &[index, length] : cases)
    EXPECT_EQ(leastLength(attention(score("t[" + index + "]"))), length) << index;
  EXPECT_EQ(leastLength(attention(score("t[kv + n]")).scalar("n", -5)), 15);
}

TEST(Coverage, NamesTheAxisAndTheMod) {
  EXPECT_EQ(attention(mask("t[q] == t[kv]")).set("u", {1}).set("t", {19}).verdict(),
            "tensor 't' is too short on axis 0, which mask_mod indexes by q and kv");
}

// Of the keys below n, a launch tries the one that ends the diagonal.
TEST(Coverage, LeavesOutWhatIsSetAside) {
  const std::vector<std::pair<std::string, int64_t>> cases = {
      {score("where(kv < n, t[kv], 0)"), 10},
      {score("t[kv] if kv < n + 8 else 0"), 20},
      {score("t[kv] if u[0] > 0 else 0"), 2},
      {score("unused = t[kv]; 0"), 2},
      {mask("kv <= q and t[q] == t[kv]"), 10},
      {mask("t[kv] > 0 and kv < n"), 10},
      {mask("kv >= n or t[kv] > 0"), 10},
      {mask("kv < u[b] and t[kv] > 0"), 2},
      {mask("u[kv] > 0 and t[kv] > 0"), 2},
      {mask("u[kv] > 0 and t[q] > 0"), 10},
      {mask("kv <= q") + ", " + score("t[kv]"), 10},
      {mask("u[q] == u[kv]") + ", " + score("t[h]"), 6},
      {R"("causal": true, )" + score("t[kv]"), 20},
      {R"("window": [1, 0], )" + score("t[q_pos - kv]"), 2}};
  for (const auto &[keys, length] : cases)
    EXPECT_EQ(leastLength(attention(keys)), length) << keys;
}

TEST(Coverage, AnAxisOfOneBroadcastsUnlessStrict) {
  EXPECT_EQ(attention(score("t[h]")).set("u", {1}).set("t", {1}).verdict(), "");
  EXPECT_TRUE(refuses(attention(score("t[h]"), true).set("u", {1}).set("t", {1}), "'t' is too"));
  EXPECT_EQ(leastLength(attention(mask("u[kv] > 0 and t[kv] > 0"), true)), 20);
  EXPECT_EQ(leastLength(attention(mask("kv < u[b] and t[kv] > 0"), true)), 2);
}

TEST(Coverage, AssumesNoLengthThatOnlyTheDeviceKnows) {
  const auto paged = [](const std::string &mod) {
    Launch launch = attention(R"("page_size": 4, )" + score(mod));
    launch.set("k", {9, 4, 2, 8}).set("v", {9, 4, 2, 8});
    launch.set("block_table", {3, 5}).set("kv_lens", {3});
    return launch;
  };
  const auto packed = [](const std::string &mod) {
    Launch launch = attention(R"("layout": "packed", )" + score(mod));
    launch.set("q", {30, 6, 8}).set("out", {30, 6, 8}).set("k", {60, 2, 8}).set("v", {60, 2, 8});
    launch.set("cu_seqlens_q", {4}).set("cu_seqlens_kv", {4});
    return launch;
  };
  EXPECT_EQ(leastLength(attention(score("t[kv] + t[q_pos]")).set("kv_lens", {3})), 2);
  EXPECT_EQ(leastLength(paged("t[kv] + t[q]")), 10);
  EXPECT_EQ(leastLength(packed("t[kv] + t[q_start + q] + t[b]")), 3);
  EXPECT_EQ(leastLength(packed("t[h]")), 6);
  EXPECT_EQ(leastLength(attention(score("t[h]")).set("k", {3, 2, 0, 8}).set("v", {3, 2, 0, 8})), 2);
}

TEST(Coverage, HoldsInEveryOpWithMods) {
  const auto update = [](const std::string &index) {
    // A state update has a `t` of its own.
    Launch launch(R"({"op": "state_update", "dtype": "f16", "dim": 5, "dstate": 16,
      "aux": {"w": {"dtype": "f32", "shape": ["?"]}}, "gate_mod": "y * w[)" +
                      index + "]\"}",
                  "cpu");
    launch.set("state", {9, 6, 5, 16})
        .set("A", {6, 5, 16})
        .set("B", {3, 2, 16})
        .set("C", {3, 2, 16});
    launch.set("x", {3, 6, 5}).set("dt", {3, 6, 5}).set("out", {3, 6, 5});
    return launch;
  };
  for (const auto &[index, length] : {std::pair{"b", 3}, {"h * 5 + d", 30}}) {
    EXPECT_EQ(update(index).set("w", {length}).verdict(), "");
    EXPECT_TRUE(refuses(update(index).set("w", {length - 1}), "'w' is too short"));
  }
  Launch mla(R"({"op": "sparse_mla", "dtype": "f16", "head_dim": 128, )" + score("t[h] + t[kv]") +
                 declarations(),
             "cpu");
  mla.set("q", {3, 2, 4, 128}).set("out", {3, 2, 4, 128}).set("ori_kv", {3, 50, 1, 128});
  EXPECT_EQ(leastLength(mla), 4);
}

TEST(Coverage, StaysSmallForAnyMod) {
  std::string doubling = "i = kv; ", many = "0";
  for (int step = 0; step < 1000; ++step) {
    doubling += "i = max(i, i); ";
    many += " + t[(kv + " + std::to_string(step) + ") % 2]";
  }
  EXPECT_EQ(leastLength(attention(score(doubling + "u[i] + t[q]"))), 10);
  EXPECT_EQ(leastLength(attention(score(many))), 2);
}

} // namespace
} // namespace lanewise::test
