// The tensor cores. Registers are laid out as the PTX manual's figures of the fragments show.

#include "tests/simulator/Nvidia/Multiprocessor.h"

#include <algorithm>
#include <cmath>

namespace lanewise::simulator::nvidia {
namespace {

constexpr int rows = 16, depth = 16;
/// How many of a warp's wgmmas keep their results for a wait to pass on.
constexpr size_t keptProducts = 16;

/// One step of the depth: lhs[row][k] and rhs[k][col], row-major. Each k is a place of 16 bits,
/// which holds one number or two of e4m3.
struct Operands {
  Operands(Type::Kind kind, int cols) : kind(kind), cols(cols), rhs(size_t{depth} * cols) {}

  Type::Kind kind;
  int cols;
  std::array<uint16_t, size_t{rows} * depth> lhs{};
  std::vector<uint16_t> rhs;
};

/// Four registers, one after another: rows 0-7 and then 8-15 of columns 0-7, then of 8-15.
void unpackLhs(const Bits *registers, Operands &to) {
  for (int i = 0; i < 4; ++i)
    for (int lane = 0; lane < lanes; ++lane)
      for (int half = 0; half < 2; ++half)
        to.lhs[(lane / 4 + i % 2 * 8) * depth + i / 2 * 8 + lane % 4 * 2 + half] =
            uint16_t(registers[i * lanes + lane] >> 16 * half);
}

/// Tensor cores add a step's products and the accumulator at once, and round towards zero. In e4m3
/// they keep 13 bits of fraction, as Ada's and Hopper's are known to.
Bits truncated(double sum, Type::Kind kind) {
  const auto nearest = float(sum);
  const Bits bits =
      bitsOf(nearest) - Bits{std::abs(nearest) > std::abs(sum) && std::isfinite(nearest)};
  return kind == Type::Kind::E4M3 ? bits & ~lowBits(10) : bits;
}

/// Register i of lane l is row l / 4 + 8 * (i / 2 % 2), column 8 * (i / 4) + 2 * (l % 4) + i % 2.
void accumulate(const Operands &from, Bits *registers) {
  const std::vector<float> &table = valuesOf(from.kind);
  const int each = from.kind == Type::Kind::E4M3 ? 2 : 1;
  const auto number = [&](uint16_t place, int part) -> double {
    return table[each == 1 ? place : place >> 8 * part & 0xFF];
  };
  for (int first = 0; first < from.cols; first += 8) {
    std::array<std::array<double, 8>, 2 * size_t{depth}> rhs;
    for (int k = 0; k < each * depth; ++k)
      for (int col = 0; col < 8; ++col)
        rhs[k][col] = number(from.rhs[k % depth * from.cols + first + col], k / depth);
    for (int row = 0; row < rows; ++row) {
      std::array<double, 8> sums{};
      for (int k = 0; k < each * depth; ++k) {
        const double lhs = number(from.lhs[row * depth + k % depth], k / depth);
#pragma GCC unroll 8
        for (int col = 0; col < 8; ++col)
          sums[col] += lhs * rhs[k][col];
      }
      for (int col = 0; col < 8; ++col) {
        Bits &value =
            registers[(first / 2 + row / 8 * 2 + col % 2) * lanes + row % 8 * 4 + col / 2];
        value = truncated(sums[col] + toFloat(value), from.kind);
      }
    }
  }
}

/// A matrix in shared memory. Its unit is the chunk: 8 elements along the major axis.
struct Descriptor {
  explicit Descriptor(Bits bits)
      : start(field(bits, 0)), leading(field(bits, 16)), stride(field(bits, 32)),
        swizzle(bits >> 62 == 0 ? 16 : 256 >> (bits >> 62)) {
    if ((bits & ~0xC0003FFF3FFF3FFF) != 0)
      fault("a matrix descriptor has a base offset or reserved bits");
  }

  static uint32_t field(Bits bits, int first) { return (bits >> first & 0x3FFF) << 4; }

  /// Depths 8 * half onwards of one row (of M or N).
  [[nodiscard]] uint32_t depthMajor(uint32_t row, uint32_t half) const {
    return swizzled(start + row / 8 * stride + row % 8 * swizzle +
                        half * (swizzle == 16 ? leading : 16),
                    swizzle);
  }

  /// Columns 8 * chunk onwards at depth k.
  [[nodiscard]] uint32_t columnMajor(uint32_t k, uint32_t chunk) const {
    if (swizzle == 16)
      return start + chunk * stride + k / 8 * leading + k % 8 * 16;
    const uint32_t across = swizzle / 16;
    return swizzled(start + chunk / across * leading + chunk % across * 16 + k / 8 * stride +
                        k % 8 * swizzle,
                    swizzle);
  }

  uint32_t start, leading, stride;
  uint32_t swizzle; ///< Its width in bytes; 16 is none.
};

/// Lists the chunks of one step, in the order of the matrix as it is stored, and reserves them.
void reserve(Warp &warp, const Descriptor &matrix, int first, int count, bool transposed,
             std::vector<uint32_t> &chunks) {
  for (int i = 0; i < 2 * count; ++i) {
    chunks.push_back(transposed ? matrix.columnMajor(i / (count / 8), first / 8 + i % (count / 8))
                                : matrix.depthMajor(first + i / 2, i % 2));
    warp.block.shared.beginRead(chunks.back(), int(matrix.swizzle));
  }
}

/// A promise holds its product's number and its place among the product's values.
Bits redeem(const WarpState &state, Bits value) {
  if ((value & promise) == 0)
    return value;
  const size_t number = (value & ~promise) >> 32;
  if (number >= state.completed)
    fault("missing wait: passes on the result of a wgmma that is still in flight");
  const auto found = state.products.find(number);
  if (found == state.products.end())
    fault("the model keeps the results of only ", keptProducts, " wgmmas");
  return found->second.values[uint32_t(value)];
}

void complete(Warp &warp, const WarpState &state, Product &product) {
  for (Bits &value : product.values)
    value = redeem(state, value);
  auto readChunk = [&](uint32_t address, uint16_t *to, int stride) {
    std::array<uint16_t, 8> elements;
    warp.block.shared.endRead(address, elements.data());
    for (int i = 0; i < 8; ++i)
      to[i * stride] = elements[i];
  };
  const int cols = product.cols;
  Operands operands(product.element, cols);
  for (int step = 0; step < product.steps; ++step) {
    if (product.lhsChunks.empty())
      unpackLhs(&product.lhs[step * 4 * lanes], operands);
    else
      for (int i = 0; i < 2 * rows; ++i)
        readChunk(product.lhsChunks[step * 2 * rows + i],
                  &operands.lhs[product.lhsIsTransposed ? i % 2 * 8 * depth + i / 2 : 8 * i],
                  product.lhsIsTransposed ? depth : 1);
    for (int i = 0; i < 2 * cols; ++i) {
      const uint32_t address = product.rhsChunks[step * 2 * cols + i];
      if (product.rhsIsTransposed)
        readChunk(address, &operands.rhs[8 * i], 1);
      else
        readChunk(address, &operands.rhs[i % 2 * 8 * cols + i / 2], cols);
    }
    accumulate(operands, product.values.data());
  }
}

std::vector<Bits> copyOperands(const Warp &warp, size_t first, size_t count) {
  std::vector<Bits> values;
  values.reserve(count * lanes);
  for (size_t i = first; i < first + count; ++i)
    values.insert(values.end(), warp.in(i), warp.in(i) + lanes);
  return values;
}

Semantics issueProduct(const Op &op) {
  const auto lhsSteps = op.integers("lhs_steps"), rhsSteps = op.integers("rhs_steps");
  const size_t results = op.results.size(), rhs = op.integers("operandSegmentSizes").at(0);
  const Product shape{parseType(op.attribute("element")).kind, int(2 * results),
                      int(rhsSteps.size()), op.integer("rhs_rows_are_depth") != 0,
                      op.has("lhs_rows_are_depth")};
  if (shape.cols % 8 != 0 || shape.cols > 256)
    fault("no wgmma has ", shape.cols, " columns (line ", op.line, ")");
  if (shape.element == Type::Kind::E4M3 && (shape.rhsIsTransposed || shape.lhsIsTransposed))
    fault("wgmma transposes no e4m3 operand (line ", op.line, ")");
  return [=](Warp &warp) {
    warp.requireConverged();
    Product product = shape;
    for (size_t step = 0; step < rhsSteps.size(); ++step) {
      if (!lhsSteps.empty())
        reserve(warp, Descriptor(warp.uniform(0) + lhsSteps[step]), warp.index % groupWarps * rows,
                rows, product.lhsIsTransposed, product.lhsChunks);
      reserve(warp, Descriptor(warp.uniform(rhs) + rhsSteps[step]), 0, product.cols,
              product.rhsIsTransposed, product.rhsChunks);
    }
    product.lhs = copyOperands(warp, 0, rhs);
    product.values = copyOperands(warp, rhs + 1, warp.current->in.size() - rhs - 1);
    product.values.resize(results * lanes);

    WarpState &state = unitsOf(warp).warps[warp.index];
    for (size_t i = 0; i < results; ++i)
      for (size_t lane = 0; lane < lanes; ++lane)
        warp.out(i)[lane] = promise | state.issued << 32 | (i * lanes + lane);
    state.products[state.issued++] = std::move(product);
    return Step::Yield;
  };
}

Semantics waitForProducts(const Op &op) {
  return [pending = size_t(op.integer("pending"))](Warp &warp) {
    warp.requireConverged();
    WarpState &state = unitsOf(warp).warps[warp.index];
    for (; state.completed + pending < state.issued; ++state.completed) {
      complete(warp, state, state.products.at(state.completed));
      state.products.erase(state.completed - keptProducts);
    }
    for (size_t i = 0; i < warp.current->out.size(); ++i)
      std::transform(warp.in(i), warp.in(i) + lanes, warp.out(i),
                     [&](Bits value) { return redeem(state, value); });
    return Step::Next;
  };
}

/// `mma.sync.m16n8k16`. B's two registers hold depths 0-7 and 8-15 of column lane / 4.
Semantics multiply(const Op &op) {
  if (op.operands.size() != 10 || op.results.size() != 4)
    fault("mma.sync takes 4, 2 and 4 registers, and gives 4 (line ", op.line, ")");
  return [kind = parseType(op.attribute("element")).kind](Warp &warp) {
    warp.requireConverged();
    Operands operands(kind, 8);
    unpackLhs(copyOperands(warp, 0, 4).data(), operands);
    for (int k = 0; k < depth; ++k)
      for (int col = 0; col < 8; ++col)
        operands.rhs[k * 8 + col] = uint16_t(warp.in(4 + k / 8)[col * 4 + k % 8 / 2] >> k % 2 * 16);
    std::vector<Bits> values = copyOperands(warp, 6, 4);
    accumulate(operands, values.data());
    for (size_t i = 0; i < 4; ++i)
      std::copy_n(&values[i * lanes], lanes, warp.out(i));
    return Step::Next;
  };
}

} // namespace

void addMatrixOps(Decoders &d) {
  d["ptx.mma"] = multiply;
  d["ptx.wgmma"] = issueProduct;
  d["ptx.wgmma_wait"] = waitForProducts;
}

} // namespace lanewise::simulator::nvidia
