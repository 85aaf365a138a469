// Decodes over a paged cache on the CPU. Each step appends one token a row, rotating its key and
// query, and then attends. Rows join at different steps and take pages from one pool as they grow.
//
// Random numbers stand in for a model, and plain attention over each row's history checks it.
#include <lanewise/lanewise.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

namespace {

constexpr const char *appendSpec = R"({
  "op": "append", "dtype": "f32", "head_dim": 32, "layout": "bshd", "page_size": 16,
  "rotary": "halves"
})";
constexpr const char *attentionSpec = R"({
  "op": "attention", "dtype": "f32", "head_dim": 32, "layout": "bshd", "page_size": 16,
  "causal": true
})";
constexpr int64_t batch = 3, qHeads = 4, kvHeads = 2, headDim = 32, half = headDim / 2;
constexpr int64_t pageSize = 16, maxPages = 4, steps = 50;
constexpr std::array<int64_t, batch> firstStep{0, 7, 30};
constexpr DLDevice cpu{kDLCPU, 0};
constexpr float unwritten = std::numeric_limits<float>::quiet_NaN();

/// A dense tensor and its memory.
template <typename T> struct Tensor {
  explicit Tensor(std::vector<int64_t> sizes, T value = 0) : shape(std::move(sizes)) {
    int64_t count = 1;
    for (int64_t size : shape)
      count *= size;
    data.assign(count, value);
    const DLDataType dtype{std::is_integral_v<T> ? kDLInt : kDLFloat, 32, 1};
    view = {data.data(), cpu, static_cast<int32_t>(shape.size()), dtype, shape.data(), nullptr, 0};
  }
  Tensor(const Tensor &) = delete;
  Tensor &operator=(const Tensor &) = delete;

  std::vector<int64_t> shape;
  std::vector<T> data;
  DLTensor view{.device = {kDLCPU, 0}};
};

/// A kernel with its arguments and workspace. Neither changes from step to step, since a
/// workspace's size depends on shapes and never on a tensor's contents.
class Call {
public:
  Call(const char *spec, lanewise::Arguments given)
      : kernel(spec, cpu), arguments(std::move(given)) {
    const size_t bytes = kernel.workspaceSize(arguments);
    workspace.resize(bytes / sizeof(Block) + 1);
    arguments.workspace(workspace.data(), bytes);
  }

  void launch() const { kernel.launch(arguments); }

private:
  struct alignas(LW_WORKSPACE_ALIGNMENT) Block {
    std::array<char, LW_WORKSPACE_ALIGNMENT> bytes;
  };

  lanewise::CompiledKernel kernel;
  lanewise::Arguments arguments;
  std::vector<Block> workspace;
};

double angleOf(int64_t position, int64_t pair) {
  return static_cast<double>(position) * std::pow(1e4, -static_cast<double>(pair) / half);
}

struct Server {
  Server() {
    for (int64_t i = 0; i < steps * half; ++i) {
      cos.data[i] = static_cast<float>(std::cos(angleOf(i / half, i % half)));
      sin.data[i] = static_cast<float>(std::sin(angleOf(i / half, i % half)));
    }
  }

  /// Makes room for one more token. `kv_lens` counts it before it is appended.
  void grow(int64_t b) {
    const int64_t position = lengths.data[b]++;
    if (position % pageSize == 0)
      table.data[b * maxPages + position / pageSize] = --freePages;
  }

  lanewise::Arguments cache() const {
    lanewise::Arguments arguments;
    arguments.tensor("k", k.view).tensor("v", v.view);
    return arguments.tensor("block_table", table.view).tensor("kv_lens", lengths.view);
  }

  Tensor<float> q{{batch, 1, qHeads, headDim}}, out{q.shape};
  Tensor<float> kNew{{batch, 1, kvHeads, headDim}}, vNew{kNew.shape};
  Tensor<float> k{{batch * maxPages, pageSize, kvHeads, headDim}, unwritten}, v{k.shape, unwritten};
  Tensor<float> cos{{steps, half}}, sin{cos.shape};
  Tensor<int32_t> table{{batch, maxPages}, -1}, lengths{{batch}};
  int32_t freePages = batch * maxPages;
};

/// One step's inputs, before any rotation.
struct Step {
  std::vector<float> q, k, v;
};

/// Rotary embedding makes a score depend on the distance alone, so only the query is turned here.
double scoreOf(const float *q, const float *k, int64_t distance) {
  double sum = 0;
  for (int64_t i = 0; i < half; ++i) {
    const double cos = std::cos(angleOf(distance, i)), sin = std::sin(angleOf(distance, i));
    sum += (q[i] * cos - q[half + i] * sin) * k[i] + (q[i] * sin + q[half + i] * cos) * k[half + i];
  }
  return sum / std::sqrt(headDim);
}

bool isRight(const std::vector<Step> &history, int64_t b, int64_t h, const float *out) {
  const int64_t now = static_cast<int64_t>(history.size()) - 1;
  const int64_t kvOffset = (b * kvHeads + h / (qHeads / kvHeads)) * headDim;
  const float *q = &history[now].q[(b * qHeads + h) * headDim];
  std::array<double, headDim> sum{};
  double total = 0;
  for (int64_t step = firstStep[b]; step <= now; ++step) {
    const double weight = std::exp(scoreOf(q, &history[step].k[kvOffset], now - step));
    total += weight;
    for (int64_t d = 0; d < headDim; ++d)
      sum[d] += weight * history[step].v[kvOffset + d];
  }
  return std::equal(sum.begin(), sum.end(), out, [&](double expected, float found) {
    return std::abs(found - (total > 0 ? expected / total : 0)) < 1e-5; // An idle row gives 0.
  });
}

} // namespace

int main() try {
  Server server;
  const Call append(appendSpec, server.cache()
                                    .tensor("k_new", server.kNew.view)
                                    .tensor("v_new", server.vNew.view)
                                    .tensor("rotary_cos", server.cos.view)
                                    .tensor("rotary_sin", server.sin.view)
                                    .tensor("q", server.q.view)
                                    .tensor("q_out", server.q.view));
  const Call attend(attentionSpec,
                    server.cache().tensor("q", server.q.view).tensor("out", server.out.view));

  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<Step> history;
  int wrong = 0;
  for (int64_t step = 0; step < steps; ++step) {
    for (Tensor<float> *input : {&server.q, &server.kNew, &server.vNew})
      std::generate(input->data.begin(), input->data.end(), [&] { return normal(random); });
    history.push_back({server.q.data, server.kNew.data, server.vNew.data});

    for (int64_t b = 0; b < batch; ++b)
      if (step >= firstStep[b])
        server.grow(b);
    append.launch();
    attend.launch();

    for (int64_t row = 0; row < batch * qHeads; ++row)
      if (!isRight(history, row / qHeads, row % qHeads, &server.out.data[row * headDim]))
        ++wrong;
  }
  std::printf("%zu steps, %d pages left, %d wrong rows\n", history.size(), server.freePages, wrong);
  return wrong == 0 ? 0 : 1;
} catch (const lanewise::Exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
