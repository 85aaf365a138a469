#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::lw {

/// Of a sparse MLA. A source's length is clamped to `maxLatents`, so that both fit `maxExtent`.
constexpr int64_t maxLatents = maxExtent / 2;
constexpr std::string_view latentRule = "a multiple of 64 from 128 to 576",
                           latentValueRule = "a multiple of 128 up to 512 and head_dim";
constexpr bool isLatentDim(int64_t dim) { return dim >= 128 && dim <= 576 && dim % 64 == 0; }
constexpr bool isLatentValueDim(int64_t dim, int64_t headDim) {
  return dim >= 128 && dim <= std::min<int64_t>(headDim, 512) && dim % 128 == 0;
}

/// A latent whose last `plainCols` columns are bf16. The others are e4m3, and each `scaledCols` of
/// them have a scale. A page holds its tokens' rows, and then any scales that those do not hold.
struct QuantisedLatent {
  static constexpr int plainCols = 64;

  int cols, scaledCols;
  int tokenBytes, rowBytes;
  int plainOffset; ///< In a row.

  /// If so they are f32, and follow the e4m3 numbers. If not, each is a byte of an f32's exponent.
  constexpr bool rowHasScales() const { return rowBytes == tokenBytes; }
};
/// Those of DeepSeek V3.2 and V4.
constexpr std::array<QuantisedLatent, 2> quantisedLatents = {
    {{576, 128, 656, 656, 528}, {512, 64, 584, 576, 448}}};

/// A row's LSE without its sink, and its greatest score.
constexpr std::array statisticNames = {"key_lse", "max_logits"};

/// A plan's query block is one query with up to `planHeads` heads, and its key block `planKeys`
/// keys of one source. A plan is for up to `maxPlanCores` cores.
constexpr int planHeads = 64, planKeys = 128, maxPlanCores = 4096, maxGang = 8;

/// The words of a plan's record c, which says where core c starts and core c - 1 ends. `CutBlock`
/// counts a sequence's query blocks, and `CutKeys` a query block's key blocks, the original ones
/// first. Where that is not 0 the query block is shared by the `CutParts` cores from `CutFirst` on;
/// otherwise both are 0. The first record is all 0, and the last is (batch, 0, 0, 0, 0).
///
/// On a GPU, a gang of up to `maxGang` adjacent cores may take as many adjacent query blocks at
/// once, one each, so that L2 serves all but the first read of a latent. The records then count
/// gangs and such runs of blocks, and the first one's `CutParts` is a gang's size less 1.
enum CutWord { CutBatch, CutBlock, CutKeys, CutFirst, CutParts, CutWords };

} // namespace lanewise::lw

namespace lanewise::ops::sparse_mla {

extern const OpForm form;

enum class MlaLayout { Bsnd, Tnd, PaBbnd };

using key::always, key::Type;

inline constexpr auto layouts = key::names("BSND", "TND", "PA_BBND");
inline constexpr Key<MlaLayout> layoutQ{
    {"layout_q", Type::Choice, always<MlaLayout::Bsnd>, std::span(layouts).first(2)}},
    layoutKv{{"layout_kv", Type::Choice, always<MlaLayout::Bsnd>, layouts}};
inline constexpr auto formats = key::names("deepseek_v32", "deepseek_v4");
/// An index of `lw::quantisedLatents`.
inline constexpr Key<std::optional<int>> kvFormat{
    {"kv_format", Type::Choice, key::absent, formats}};
inline constexpr Key<bool> statistics{{"statistics", Type::Flag, always<false>}};
inline constexpr Key<int> cmpRatio{{"cmp_ratio", Type::Integer, always<1>, {}, lw::maxExtent}};
inline constexpr Key<int> oriMaskMode{
    {.name = "ori_mask_mode",
     .type = Type::Integer,
     .fallback = always<4>,
     .accepts = [](int64_t mode, const Spec &) { return mode == 0 || mode == 3 || mode == 4; },
     .rule = "0 (no mask), 3 (causal) or 4 (a window)"}};
inline constexpr Key<int> cmpMaskMode{
    {.name = "cmp_mask_mode",
     .type = Type::Integer,
     .fallback = always<3>,
     .accepts = [](int64_t mode, const Spec &) { return mode == 0 || mode == 3; },
     .rule = "0 (no mask) or 3 (causal)"}};
/// Both are open in any mode but 4.
inline constexpr Key<std::optional<int64_t>> oriWinLeft{{"ori_win_left", Type::Side, key::absent}},
    oriWinRight{{"ori_win_right", Type::Side, key::absent}};

} // namespace lanewise::ops::sparse_mla

namespace lanewise::ops::sparse_mla_plan {

/// It takes the keys of a sparse MLA that decide which latents a query sees.
extern const OpForm form;

} // namespace lanewise::ops::sparse_mla_plan
