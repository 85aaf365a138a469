// Instructions whose lanes exchange values: permutes, ballots and the matrix core.

#include "tests/simulator/Amd/ComputeUnit.h"

#include <array>

namespace lanewise::simulator::amd {
namespace {

/// `ds_bpermute_b32` ignores an address's high bits, and reads zero from a masked lane.
Step permute(Warp &warp) {
  const Bits *values = warp.in(0), *sources = warp.in(1);
  return warp.fill([&](int lane) {
    const int source = int(sources[lane] % lanes);
    return warp.isActive(source) ? values[source] : 0;
  });
}

Step ballot(Warp &warp) {
  return warp.fill([mask = warp.ballot(0)](int) { return mask; });
}

constexpr int side = 16;
using Matrix = std::array<std::array<double, side>, side>;

/// A[i][k] is item k % 4 of lane 16 * (k / 4) + i, and B[k][i] likewise. Returns them as [k][i].
Matrix unpack(const Warp &warp, int firstOperand, const std::vector<float> &table) {
  Matrix matrix;
  for (int k = 0; k < side; ++k)
    for (int i = 0; i < side; ++i)
      matrix[k][i] =
          table[warp.in(firstOperand + k / 2 % 2)[side * (k / 4) + i] >> k % 2 * 16 & 0xFFFF];
  return matrix;
}

/// `v_mfma_f32_16x16x16`. C[i][j] and D[i][j] are register i % 4 of lane 16 * (i / 4) + j.
Semantics multiply(const Op &op) {
  if (op.integers("operandSegmentSizes") != std::vector<int64_t>{2, 2, 4} || op.results.size() != 4)
    fault("v_mfma takes 2, 2 and 4 registers, and gives 4 (line ", op.line, ")");
  return [&table = valuesOf(parseType(op.attribute("element")).kind)](Warp &warp) {
    warp.requireConverged();
    const Matrix a = unpack(warp, 0, table), b = unpack(warp, 2, table);
    for (int i = 0; i < side; ++i) {
      std::array<double, side> sums{};
      for (int k = 0; k < side; ++k)
        for (int j = 0; j < side; ++j)
          sums[j] += a[k][i] * b[k][j];
      const Bits *c = warp.in(4 + i % 4) + side * (i / 4);
      Bits *d = warp.out(i % 4) + side * (i / 4);
      for (int j = 0; j < side; ++j)
        d[j] = bitsOf(float(sums[j] + toFloat(c[j])));
    }
    return Step::Next;
  };
}

} // namespace

void addWaveOps(Decoders &d) {
  d["amd.shuffle"] = always(permute);
  d["amd.ballot"] = always(ballot);
  d["amd.mfma"] = multiply;
}

} // namespace lanewise::simulator::amd
