#include "templates/Conv/Strip.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

/// A sequence's slot of a state, which holds each channel's last inputs, oldest first.
class ConvState {
public:
  ConvState(const Strip &strip, const std::string &name, const Val &slot)
      : k(strip.k), name(name), length(k.intArgument(name + ".size[2]")),
        exists(isBelow(slot, k.intArgument(name + ".size[0]"))), element(strip.conv.dtype),
        start(k.wideArgument(name + ".address") + slot.u64() * stride(0) +
              strip.channel.u64() * stride(1)) {}

  Val address(int channel, const Val &back) const {
    return start + stride(1) * channel + (length - back).u64() * stride(2);
  }
  /// 0 for an input that it does not hold.
  Val read(int channel, const Val &back) const {
    Var value = k.f32(0);
    k.when(exists & (back <= length),
           [&] { value = k.fetch(address(channel, back), element).f32(); });
    return value;
  }

  KernelBuilder &k;
  std::string name;
  Val length, exists;

private:
  Val stride(int axis) const {
    return k.wideArgument(name + ".stride[" + std::to_string(axis) + "] * " + name + ".bytes");
  }

  Type element;
  Val start;
};

/// Goes from the oldest input to the newest, so that the two states may be one.
void shiftState(const Strip &strip, const ConvState &from, const ConvState &to) {
  KernelBuilder &k = strip.k;
  const Type element = strip.conv.dtype;
  k.forRange(k.i32(0), to.length, 1, [&](const Val &done) {
    const Val back = to.length - done;
    for (int c = 0; c < strip.conv.run; ++c) {
      Var value = k.f32(0);
      k.when(
          back <= strip.tokens,
          [&] {
            const Val token = strip.address("x", strip.tokens - back);
            value = k.read(token + c * tile::bytesOf(element), element).f32();
          },
          [&] { value = from.read(c, back - strip.tokens); });
      k.write(to.address(c, back), value.to(element));
    }
  });
}

} // namespace

void buildConvForward(ModuleOp variant, const Conv &conv) {
  Strip::buildKernel(variant, conv, "causal_conv", [&](Strip &strip) {
    KernelBuilder &k = strip.k;
    const Val slot = k.readIf(k.intArgument("state_batch_indices.given") != 0,
                              entryAddress(k, "state_batch_indices", strip.row), strip.row);
    const ConvState initial(strip, "initial_state", slot), final(strip, "final_state", slot);
    // Only a sequence's first strip touches its state.
    const Val leads = strip.first == 0;
    strip.start([&](int back, int c) {
      Var value = k.f32(0);
      k.when(leads, [&] { value = initial.read(c, k.i32(back)); });
      return Val(value);
    });
    const Val usual = strip.sound & (slot >= 0);
    strip.walk(strip.count, nullptr, usual, [&](const Strip::Token &token) {
      Vals out = strip.convolve(token);
      const Val blank = select(strip.sound, 0.0, NAN), real = token.holds(token.exists & usual);
      for (Val &y : out)
        y = select(real, conv.silu ? y * sigmoid(y) : y, blank);
      k.when(token.holds(token.index < strip.tokens),
             [&] { strip.write("out", token.index, out); });
    });
    k.when(leads & strip.sound & final.exists, [&] { shiftState(strip, initial, final); });
  });
}

} // namespace lanewise
