// The special function unit, conversions, and arithmetic on packed numbers.

#include "tests/simulator/Nvidia/Multiprocessor.h"

#include <algorithm>
#include <cmath>

namespace lanewise::simulator::nvidia {
namespace {

using Kind = Type::Kind;

Bits toHalf(Kind kind, double value) { return std::isnan(value) ? 0x7FFF : fromReal(kind, value); }

Bits toE4m3(float value) {
  return std::isnan(value) ? 0x7F : fromReal(Kind::E4M3, std::clamp(value, -448.0F, 448.0F));
}

/// The host's functions stand for the unit's, which differ from them in the last bits.
Semantics approximate(const Op &op) {
  static const std::vector<float (*)(float)> functions = {
      [](float x) { return flushed(std::exp2(x)); },
      [](float x) { return std::log2(x); },
      [](float x) { return std::sin(x); },
      [](float x) { return std::cos(x); },
      [](float x) { return 1 / std::sqrt(x); },
      [](float x) { return std::sqrt(x); },
      [](float x) { return flushed(1 / flushed(x)); },
      [](float x) { return std::tanh(x); }};
  return [function = functions.at(op.integer("function"))](Warp &warp) {
    return warp.fill([&, x = warp.in(0)](int lane) { return bitsOf(function(toFloat(x[lane]))); });
  };
}

Semantics pack(const Op &op) {
  return [kind = parseType(op.attribute("element")).kind](Warp &warp) {
    return warp.fill([&](int lane) {
      return toHalf(kind, toFloat(warp.in(0)[lane])) | toHalf(kind, toFloat(warp.in(1)[lane]))
                                                           << 16;
    });
  };
}

Step packE4m3(Warp &warp) {
  return warp.fill([&](int lane) {
    return toE4m3(toFloat(warp.in(0)[lane])) | toE4m3(toFloat(warp.in(1)[lane])) << 8;
  });
}

Step unpackE4m3(Warp &warp) {
  auto widen = [](Bits byte) { return toHalf(Kind::F16, toReal(Kind::E4M3, byte & 0xFF)); };
  return warp.fill(
      [&](int lane) { return widen(warp.in(0)[lane]) | widen(warp.in(0)[lane] >> 8) << 16; });
}

Semantics fmaPairs(const Op &op) {
  return [kind = parseType(op.attribute("element")).kind](Warp &warp) {
    const std::vector<float> &table = valuesOf(kind);
    auto half = [&](int lane, int shift) {
      auto operand = [&](int i) -> double { return table[warp.in(i)[lane] >> shift & 0xFFFF]; };
      return toHalf(kind, operand(0) * operand(1) + operand(2)) << shift;
    };
    return warp.fill([&](int lane) { return half(lane, 0) | half(lane, 16); });
  };
}

Step permute(Warp &warp) {
  return warp.fill([&](int lane) {
    const Bits bytes = warp.in(0)[lane] | warp.in(1)[lane] << 32;
    Bits word = 0;
    for (int i = 0; i < 4; ++i) {
      const Bits nibble = warp.in(2)[lane] >> 4 * i;
      const Bits byte = bytes >> 8 * (nibble & 7) & 0xFF;
      word |= ((nibble & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return word;
  });
}

} // namespace

void addNumberOps(Decoders &d) {
  d["ptx.approx"] = approximate;
  d["ptx.pack"] = pack;
  d["ptx.pack_e4m3"] = always(packE4m3);
  d["ptx.unpack_e4m3"] = always(unpackE4m3);
  d["ptx.fma_pairs"] = fmaPairs;
  d["ptx.permute"] = always(permute);
}

} // namespace lanewise::simulator::nvidia
