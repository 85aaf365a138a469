// Compiles a mask once, then runs it on the CPU at two lengths and two widths.
//
// With Q = 0 all scores are equal, so each output row is the mean of the rows of V that the mask
// keeps. With V[kv] = kv that mean is the middle of the window, which is easy to check.
#include <lanewise/lanewise.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

constexpr const char *spec = R"({
  "op": "attention",
  "dtype": "f32",
  "head_dim": 64,
  "mask_mod": "q - width < kv <= q",
  "scalars": {"width": 1}
})";
constexpr int64_t headDim = 64;
constexpr DLDevice cpu{kDLCPU, 0};

struct alignas(LW_WORKSPACE_ALIGNMENT) WorkspaceBlock {
  std::array<char, LW_WORKSPACE_ALIGNMENT> bytes;
};

/// Attends over one head, and returns the result as (length, headDim).
std::vector<float> slidingMean(const lanewise::CompiledKernel &kernel, int64_t length,
                               int64_t width) {
  std::vector<float> zeros(length * headDim), values(zeros.size()), result(zeros.size());
  for (int64_t kv = 0; kv < length; ++kv)
    std::fill_n(&values[kv * headDim], headDim, static_cast<float>(kv));

  std::array<int64_t, 4> shape{1, 1, length, headDim}; // Batch, heads, length, head dim.
  auto describe = [&](std::vector<float> &data) {
    return DLTensor{data.data(), cpu, 4, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
  };
  const DLTensor qk = describe(zeros), v = describe(values), out = describe(result);

  lanewise::Arguments arguments;
  arguments.tensor("q", qk).tensor("k", qk).tensor("v", v).tensor("out", out);
  arguments.scalar("width", width);
  const size_t bytes = kernel.workspaceSize(arguments);
  std::vector<WorkspaceBlock> workspace(bytes / sizeof(WorkspaceBlock) + 1);
  kernel.launch(arguments.workspace(workspace.data(), bytes));
  return result;
}

bool isRight(const std::vector<float> &result, int64_t length, int64_t width) {
  for (int64_t i = 0; i < length * headDim; ++i) {
    const int64_t last = i / headDim, first = std::max<int64_t>(last - width + 1, 0);
    if (!(std::abs(result[i] - static_cast<float>(first + last) / 2) < 1e-3F))
      return false;
  }
  return true;
}

} // namespace

int main() try {
  const lanewise::CompiledKernel kernel(spec, cpu);
  bool allRight = true;
  for (int length : {100, 777}) {
    for (int width : {8, 300}) {
      const bool right = isRight(slidingMean(kernel, length, width), length, width);
      std::printf("length %d, width %d: %s\n", length, width, right ? "right" : "WRONG");
      allRight = allRight && right;
    }
  }
  return allRight ? 0 : 1;
} catch (const lanewise::Exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
