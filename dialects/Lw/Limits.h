// What specs and lw modules must both obey. Nothing here needs LLVM.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lanewise::lw {

/// No length, batch size, head count or aux size is larger; a launch checks it. The names of a mod
/// lie in [0, maxExtent], and `Q` and `Kv` less than a tile beyond it in a ragged tile's padding.
constexpr int64_t maxExtent = int64_t{1} << 29;

/// Bounds a declared stride or offset, and the product of an aux tensor's declared sizes.
constexpr int64_t maxElements = int64_t{1} << 40;

/// The rows of an op, such as its query tokens in all times its heads, number fewer than this.
constexpr int64_t maxRows = int64_t{1} << 30;

constexpr int maxPageSize = 1 << 20;

/// A scale in this range is left to the softmax, where it costs nothing. One that a launch gives
/// has to be in it.
constexpr double leastScale = 0x1p-20, greatestScale = 0x1p20;

/// `partition_size` is a multiple of the first, and the rotated columns of the second.
constexpr int partitionStep = 16, rotaryStep = 16;

constexpr int maxAuxRank = 5;
constexpr int maxAuxTensors = 16;
constexpr int maxScalars = 32;
constexpr int maxNameLength = 64;

constexpr std::string_view headDimRule = "a multiple of 8 from 8 to 256";
constexpr bool isHeadDim(int64_t dim) { return dim >= 8 && dim <= 256 && dim % 8 == 0; }

/// Of a state update. Its batch * heads * dim is below `maxChannels`.
constexpr int maxStateDim = 1 << 16, maxStateTokens = 64, maxPhiloxRounds = 64;
constexpr int64_t maxChannels = int64_t{1} << 31;

constexpr std::string_view dstateRule = "a multiple of 8 from 16 to 256";
constexpr bool isDstate(int64_t size) { return size >= 16 && isHeadDim(size); }

/// Of a sparse MLA. A source's length is clamped to `maxLatents`, so that both fit `maxExtent`.
constexpr int64_t maxLatents = maxExtent / 2;
constexpr std::string_view latentRule = "a multiple of 64 from 128 to 576",
                           latentValueRule = "a multiple of 128 up to 512 and head_dim";
constexpr bool isLatentDim(int64_t dim) { return dim >= 128 && dim <= 576 && dim % 64 == 0; }
constexpr bool isLatentValueDim(int64_t dim, int64_t headDim) {
  return dim >= 128 && dim <= std::min<int64_t>(headDim, 512) && dim % 128 == 0;
}

/// A plan's query block is one query with up to `planHeads` heads, and its key block `planKeys`
/// keys of one source. A plan is for up to `maxPlanCores` cores.
constexpr int planHeads = 64, planKeys = 128, maxPlanCores = 4096;

/// The words of a plan's record c, which says where core c starts and core c - 1 ends. `CutBlock`
/// counts a sequence's query blocks, and `CutKeys` a query block's key blocks, the original ones
/// first. Where that is not 0 the query block is shared by the `CutParts` cores from `CutFirst` on;
/// otherwise both are 0. The first record is all 0, and the last is (batch, 0, 0, 0, 0).
enum CutWord { CutBatch, CutBlock, CutKeys, CutFirst, CutParts, CutWords };

/// None is reserved, so a new one breaks no spec: a declaration or a binding hides the name, and a
/// call still means the function.
constexpr auto modFunctions = std::to_array<std::string_view>(
    {"where", "min",  "max",     "abs",    "clamp", "exp",      "exp2", "log",
     "log2",  "tanh", "sigmoid", "sqrt",   "rsqrt", "sin",      "cos",  "floor",
     "ceil",  "int",  "float",   "double", "fmod",  "softplus", "silu"});

/// All of Python's, so that a mod is always valid Python.
constexpr auto keywords = std::to_array<std::string_view>(
    {"False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
     "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
     "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
     "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"});

/// The names that an op with mods keeps for itself. No declaration stands beside another op.
struct OpNames {
  std::span<const std::string_view> ofMods, ofLaunch;
};

inline constexpr auto attentionModNames = std::to_array<std::string_view>(
    {"b", "h", "q", "kv", "q_len", "kv_len", "q_start", "kv_start", "score", "q_pos", "inf"});
inline constexpr auto attentionLaunchNames = std::to_array<std::string_view>(
    {"q", "k", "v", "out", "lse", "sinks", "kv_lens", "block_table", "cu_seqlens_q",
     "cu_seqlens_kv", "k_scale", "v_scale", "max_seqlen_q", "max_seqlen_kv", "partition_size"});
inline constexpr OpNames attentionNames{attentionModNames, attentionLaunchNames};

inline constexpr auto stateModNames =
    std::to_array<std::string_view>({"b", "t", "h", "d", "dt", "y", "z", "inf"});
inline constexpr auto stateLaunchNames =
    std::to_array<std::string_view>({"state",
                                     "state_scale",
                                     "x",
                                     "dt",
                                     "z",
                                     "out",
                                     "A",
                                     "B",
                                     "C",
                                     "D",
                                     "dt_bias",
                                     "state_batch_indices",
                                     "dst_state_batch_indices",
                                     "cu_seqlens",
                                     "num_accepted_tokens",
                                     "intermediate_state_indices",
                                     "intermediate_states_buffer",
                                     "intermediate_state_scales",
                                     "rand_seed",
                                     "pad_slot_id",
                                     "disable_state_update",
                                     "cache_steps"});
inline constexpr OpNames stateNames{stateModNames, stateLaunchNames};

inline constexpr auto mlaLaunchNames = std::to_array<std::string_view>({"q",
                                                                        "ori_kv",
                                                                        "cmp_kv",
                                                                        "out",
                                                                        "lse",
                                                                        "sinks",
                                                                        "metadata",
                                                                        "ori_sparse_indices",
                                                                        "cmp_sparse_indices",
                                                                        "ori_topk_length",
                                                                        "cmp_topk_length",
                                                                        "ori_block_table",
                                                                        "cmp_block_table",
                                                                        "cu_seqlens_q",
                                                                        "cu_seqlens_ori_kv",
                                                                        "cu_seqlens_cmp_kv",
                                                                        "seqused_q",
                                                                        "seqused_ori_kv",
                                                                        "seqused_cmp_kv",
                                                                        "cmp_residual_kv"});
inline constexpr OpNames mlaNames{attentionModNames, mlaLaunchNames};

template <typename Names> bool isAmong(std::string_view name, const Names &names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

constexpr bool isDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool isNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || isDigit(c);
}

/// Why an aux tensor or scalar cannot have this name, as words to follow the name.
inline std::optional<std::string> faultOfName(std::string_view name, const OpNames &taken) {
  if (name.empty() || isDigit(name[0]) || !std::all_of(name.begin(), name.end(), isNameCharacter))
    return "is not an identifier of ASCII letters, digits and '_'";
  if (name.size() > maxNameLength)
    return "is longer than " + std::to_string(maxNameLength) + " characters";
  if (isAmong(name, taken.ofMods))
    return "is reserved: it is a built-in name of mods";
  if (isAmong(name, keywords))
    return "is reserved: it is a keyword";
  if (isAmong(name, taken.ofLaunch))
    return "is reserved: it is an argument of the op";
  return std::nullopt;
}

} // namespace lanewise::lw
