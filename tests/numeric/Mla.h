// The specs and shapes that the sparse MLA's tests share.
#pragma once

#include "tests/numeric/Numeric.h"
#include "tools/ops/SparseMla/Inputs.h"

namespace lanewise::numeric {

using harness::MlaShape;

/// Members of a spec's JSON object.
inline const std::string servedWindow =
    R"("layout_q": "TND", "layout_kv": "PA_BBND", "ori_win_left": 127, "ori_win_right": 0)";
inline const std::string csa = servedWindow + R"(, "cmp_ratio": 4)";
inline const std::string hca = servedWindow + R"(, "cmp_ratio": 128)";
inline const std::string plainMla = R"("layout_kv": "PA_BBND", "ori_mask_mode": 3)";
/// Every name changes a result, and `gain` is read at the keys of both sources.
inline const std::string andMlaMod = R"j(, "scalars": {"slope": 0.25},
  "score_mod": "score + gain[h, kv] + slope * cos(kv - q_pos + b + 2 * q_len + 3 * kv_len + q_start - kv_start)",
  "aux": {"gain": {"dtype": "f32", "shape": ["?", "?"]}})j";

inline std::string mlaSpec(const std::string &dtype, int headDim, const std::string &keys) {
  return specOf(dtype, headDim, keys, "sparse_mla");
}

inline const std::string narrow = mlaSpec("f16", 128, csa);

inline Shape mlaShape(int64_t heads, const Dims &qLens, const Dims &kvLens, MlaShape mla = {}) {
  Shape shape = ragged(heads, 1, qLens, kvLens);
  shape.own = std::move(mla);
  return shape;
}

inline void addSinks(Case &call) {
  std::vector<double> sinks(call.shape.qHeads);
  for (size_t h = 0; h < sinks.size(); ++h)
    sinks[h] = h % 5 == 1 ? -inf : double(h % 11) - 2;
  call.add("sinks", DType::F32, sinks);
}

} // namespace lanewise::numeric
