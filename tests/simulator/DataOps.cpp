// Constants, the rearranging of small vectors, and the `tile` ops that reach per-thread IR.

#include "tests/simulator/Machine.h"

#include <algorithm>
#include <array>

namespace lanewise::simulator {
namespace {

using Buffer = std::array<std::byte, 128>;

size_t bytesOf(const Value &value) { return (value.type.bits + 7) / 8; }

Bits parseNumber(std::string_view literal, Type type) {
  const std::string text(literal);
  if (text == "true" || text == "false")
    return Bits{text == "true"};
  if (type.kind == Type::Kind::Integer || text.starts_with("0x"))
    return std::stoull(text, nullptr, 0) & lowBits(type.bits);
  return fromReal(type.kind, std::strtod(text.c_str(), nullptr));
}

Semantics constant(const Op &op) {
  std::string_view text = op.attribute("value");
  if (text.starts_with("dense<")) {
    text.remove_prefix(text.find_last_of("<[") + 1);
    text = text.substr(0, text.find_first_of("]>"));
  }
  std::vector<Bits> elements;
  for (const std::string_view item : splitList(text))
    elements.push_back(parseNumber(item, op.results[0].type));
  elements.resize(op.results[0].type.count, Bits{elements.at(0)});
  return [=](Warp &warp) {
    for (size_t i = 0; i < elements.size(); ++i)
      std::fill_n(warp.out(i), warp.lanes, elements[i]);
    return Step::Next;
  };
}

/// Result i is the operands' element `sourceOf(i)`.
Semantics rearrange(const std::function<size_t(size_t)> &sourceOf) {
  return [=](Warp &warp) {
    for (size_t i = 0; i < warp.current->out.size(); ++i)
      std::copy_n(warp.in(sourceOf(i)), warp.lanes, warp.out(i));
    return Step::Next;
  };
}

size_t positionOf(const Op &op) {
  const int64_t position = op.integers("static_position").at(0);
  if (position < 0)
    fault("the model takes only constant positions in a vector (line ", op.line, ")");
  return position;
}

Semantics bitcast(const Op &op) {
  return [from = bytesOf(op.operands[0]), to = bytesOf(op.results[0])](Warp &warp) {
    warp.forActive([&](int lane) {
      Buffer buffer;
      warp.gather(lane, 0, from, buffer);
      warp.scatter(lane, to, buffer.data());
    });
    return Step::Next;
  };
}

Semantics read(const Op &op) {
  const size_t each = bytesOf(op.results[0]), bytes = each * op.results[0].type.count;
  if (bytes > 16)
    fault("no instruction reads ", bytes, " bytes at once (line ", op.line, ")");
  return [=, invariant = op.name == "tile.read"](Warp &warp) {
    const GlobalMemory &memory = warp.block.grid.memory;
    warp.forActive([&](int lane) {
      Buffer buffer;
      if (invariant)
        memory.readInvariant(warp.in(0)[lane], buffer.data(), bytes);
      else
        memory.read(warp.in(0)[lane], buffer.data(), bytes, std::bit_ceil(bytes));
      warp.scatter(lane, each, buffer.data());
    });
    return Step::Next;
  };
}

Semantics write(const Op &op) {
  return [each = bytesOf(op.operands[1])](Warp &warp) {
    warp.forActive([&](int lane) {
      std::array<std::byte, 16> data;
      warp.block.grid.memory.write(warp.in(0)[lane], data.data(), warp.gather(lane, 1, each, data));
    });
    return Step::Next;
  };
}

} // namespace

void addDataOps(Decoders &d) {
  d["arith.constant"] = constant;
  d["vector.from_elements"] = d["vector.to_elements"] = always(rearrange(std::identity()));
  d["vector.broadcast"] = always(rearrange([](size_t) { return 0; }));
  d["vector.extract"] = [](const Op &op) {
    return rearrange([at = positionOf(op)](size_t) { return at; });
  };
  d["vector.insert"] = [](const Op &op) {
    return rearrange([at = positionOf(op)](size_t i) { return i == at ? 0 : i + 1; });
  };
  d["vector.shuffle"] = [](const Op &op) {
    return rearrange(
        [mask = op.integers("mask")](size_t i) { return std::max<int64_t>(mask[i], 0); });
  };
  d["vector.bitcast"] = bitcast;
  d["tile.read"] = d["tile.fetch"] = read;
  d["tile.write"] = write;
  d["tile.block_id"] =
      always([](Warp &warp) { return warp.fill([&](int) { return warp.block.index; }); });
  d["tile.block_count"] =
      always([](Warp &warp) { return warp.fill([&](int) { return warp.block.grid.blocks; }); });
}

} // namespace lanewise::simulator
