// A token's gradient is complete once the window has passed it, so a strip walks a little further
// than its own tokens. The sums for the weights are added up in a fixed order.
#include "templates/Conv/Strip.h"
#include "templates/Kit/Ir/RowGrid.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

/// Of a strip's sum for the input so many tokens back; `width` of them stands for the bias.
Val sumAddress(KernelBuilder &k, const Conv &conv, const Val &strip, const Val &back,
               const Val &channel) {
  const Val line = strip.u64() * (conv.width + 1) + back.u64();
  return k.wideArgument("workspace") + (line * k.wideArgument("x.size[2]") + channel.u64()) * 4;
}

void walkBackward(Strip &strip) {
  KernelBuilder &k = strip.k;
  const Conv &conv = strip.conv;
  const int reach = conv.width - 1;
  const std::vector<Var> zeros(conv.run, k.f32(0));
  std::vector<std::vector<Var>> sums(conv.width + 1, zeros), pending(reach, zeros);
  const Val end = strip.first + strip.count;
  strip.start();
  strip.walk(
      select(strip.count > 0, strip.count + reach, 0), "d_out", strip.sound,
      [&](const Strip::Token &token) {
        const Vals before = strip.convolve(token);
        const Val own = token.holds(token.exists & (token.index < end));
        Vals complete;
        for (int c = 0; c < conv.run; ++c) {
          Val gradient = token.beside[c];
          if (conv.silu) {
            const Val open = sigmoid(before[c]);
            gradient = gradient * open * fma(before[c], 1.0 - open, 1.0);
          }
          for (int back = 0; back <= reach; ++back)
            sums[back][c] =
                select(own, fma(gradient, token.inputs[back][c], sums[back][c]), sums[back][c]);
          sums.back()[c] = select(own, sums.back()[c] + gradient, sums.back()[c]);
          const auto passed = [&](int back) {
            const Val sofar = back == 0 ? k.f32(0) : Val(pending[back - 1][c]);
            return select(token.exists & (token.age >= back),
                          fma(gradient, strip.weight(back, c), sofar), sofar);
          };
          complete.push_back(select(token.holds(strip.sound), passed(reach), NAN));
          for (int back = reach - 1; back >= 0; --back)
            pending[back][c] = passed(back);
        }
        const Val done = token.index - reach;
        k.when((done >= strip.first) & (done < end), [&] { strip.write("d_x", done, complete); });
      });
  for (auto [back, line] : llvm::enumerate(sums))
    for (auto [c, sum] : llvm::enumerate(line))
      k.write(sumAddress(k, conv, strip.index, k.i32(static_cast<int>(back)), strip.channel) +
                  4 * c,
              sum);
}

void buildFilterSums(ModuleOp variant, const Conv &conv) {
  constexpr int atOnce = 16;
  const RowGrid grid(conv.target, 1);
  const Formula sums = "x.size[2] * " + std::to_string(conv.width + 1);
  KernelBuilder k(variant, "causal_conv_sums", conv.target, grid.threads(), grid.blocks(sums));
  const Val channels = k.intArgument("x.size[2]"), strips = k.intArgument(conv.strips());
  grid.forEachRow(k, sums, [&](Val index, Val live) {
    const Val back = index / channels, channel = index % channels, isBias = back == conv.width;
    k.when(live & ((!isBias) | (k.intArgument("d_bias.given") != 0)), [&] {
      Var total = k.f32(0);
      k.forRange(k.i32(0), strips, atOnce, [&](const Val &first) {
        Val part = k.f32(0);
        for (int i = 0; i < atOnce; ++i) {
          const Val at = sumAddress(k, conv, min(first + i, strips - 1), back, channel);
          part = part + select(first + i < strips, k.read(at, k.getF32Type()), 0.0);
        }
        total = total + part;
      });
      const Val tap = channel.u64() * conv.width + (conv.width - 1 - back).i64();
      k.write(select(isBias, k.wideArgument("d_bias.address") + channel.u64() * 4,
                     k.wideArgument("d_weight.address") + tap * 4),
              total);
    });
  });
}

} // namespace

void buildConvBackward(ModuleOp variant, const Conv &conv) {
  Strip::buildKernel(variant, conv, "causal_conv_backward", walkBackward);
  buildFilterSums(variant, conv);
}

} // namespace lanewise
