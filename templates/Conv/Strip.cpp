#include "templates/Conv/Strip.h"

#include "templates/Kit/Ir/RowGrid.h"
#include "templates/Kit/Ir/Vectors.h"
#include "templates/Kit/Planning/Planner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

Formula stripsInEachRow(const Conv &conv) {
  return llvm::formatv("max(ceildiv(x.size[1], {0}), 1)", conv.length);
}

Vals readStored(KernelBuilder &k, const Val &at, Type element, int count) {
  return count == 1 ? Vals{k.read(at, element)} : readVectors(k, at, element, count);
}

Vals floatsOf(const Vals &stored) {
  return isa<VectorType>(stored[0].type()) ? toFloats(stored) : Vals{stored[0].f32()};
}

} // namespace

Val sigmoid(const Val &x) {
  Emitter &e = x.emitter();
  return e.fold<arith::DivFOp>(e.f32(1), 1.0 + exp(-x), arith::FastMathFlags::afn);
}

Formula Conv::strips() const {
  return llvm::formatv("(cu_seqlens.given ? ({0} > 0) * (x.size[1] / {1} + {0}) : {0} * {2})", rows,
                       length, stripsInEachRow(*this));
}

Formula Conv::workspaceBytes() const {
  return backward ? llvm::formatv("{0} * x.size[2] * {1}", strips(), 4 * (width + 1)).str() : "0";
}

void Strip::buildKernel(ModuleOp variant, const Conv &conv, StringRef name,
                        function_ref<void(Strip &)> body) {
  const RowGrid grid(conv.target, 1);
  const Formula tasks = llvm::formatv("{0} * (x.size[2] / {1})", conv.strips(), conv.run);
  KernelBuilder k(variant, name, conv.target, grid.threads(), grid.blocks(tasks));
  grid.forEachRow(k, tasks, [&](Val task, Val live) {
    k.when(live, [&] {
      Strip strip(k, conv, task);
      body(strip);
    });
  });
}

Strip::Strip(KernelBuilder &k, const Conv &conv, const Val &task) : k(k), conv(conv) {
  const Val runs = k.intArgument("x.size[2] / " + std::to_string(conv.run));
  const Val packed = k.intArgument("cu_seqlens.given") != 0, all = k.intArgument("x.size[1]");
  const Val inEachRow = k.intArgument(stripsInEachRow(conv));
  index = task / runs, channel = task % runs * conv.run;
  Var owner = index / inEachRow, start = k.i32(0), length = all;
  ContentCheck check(k);
  k.when(packed, [&] {
    owner = lastReached(k, k.intArgument(Conv::rows), [&](const Val &at) {
      const Val begin = k.read(entryAddress(k, "cu_seqlens", at), k.getI32Type());
      return clamp(begin, 0, all) / conv.length + at <= index;
    });
    std::tie(start, length) = spanOf(check, "cu_seqlens", owner, "x.size[1]");
  });
  row = owner, tokens = length, offset = start, sound = check.passes();
  batch = select(packed, 0, row);
  first = (index - select(packed, start / conv.length + row, row * inEachRow)) * conv.length;
  count = select(first < 0, 0, clamp(tokens - first, 0, conv.length));

  const int bytes = tile::bytesOf(conv.weightType);
  const Val own = k.wideArgument("weight.address") + channel.u64() * (conv.width * bytes);
  for (int part = 0; part < conv.width; ++part)
    weights.append(readRun(own + part * conv.run * bytes, conv.weightType));
  const Val biased = k.intArgument("bias.given") != 0;
  const Val biases = select(biased, k.wideArgument("bias.address") + channel.u64() * bytes, own);
  for (int c = 0; c < conv.run; ++c)
    bias.push_back(select(biased, k.read(biases + c * bytes, conv.weightType).f32(), 0.0));
}

Vals Strip::readRun(const Val &at, Type element) const {
  return floatsOf(readStored(k, at, element, conv.run));
}

Val Strip::address(const char *tensor, const Val &token) const {
  const RowTensor rows{tensor, conv.dtype, 1, 0, RowTensor::noAxis, 1};
  return rows.address(k, batch, k.i32(0), offset + token) +
         channel.u64() * tile::bytesOf(conv.dtype);
}

void Strip::write(const char *tensor, const Val &token, ArrayRef<Val> floats) const {
  if (conv.run == 1)
    return k.write(address(tensor, token), floats[0].to(conv.dtype));
  writeFloats(k, address(tensor, token), conv.dtype, floats);
}

Val Strip::sequenceOf(const Val &token) const {
  const RowTensor ids{"seq_idx", k.getI32Type(), 1, 0, RowTensor::noAxis, 1};
  return k.readIf(k.intArgument("seq_idx.given") != 0,
                  ids.address(k, batch, k.i32(0), offset + token), k.i32(0));
}

void Strip::start(function_ref<Val(int, int)> state) {
  for (int back = 1; back < conv.width; ++back)
    window.emplace_back(conv.run, k.f32(0));
  sequence.emplace(k.i32(0)), age.emplace(k.i32(conv.width));
  k.when((first > 0) & (count > 0),
         [&] {
           for (int back = conv.width - 1; back > 0; --back) {
             llvm::copy(readRun(address("x", first - back), conv.dtype), window[back - 1].begin());
             const Val own = sequenceOf(first - back);
             *age = select(own == *sequence, *age + 1, 0);
             *sequence = own;
           }
         },
         [&] {
           for (int back = 1; state && back < conv.width; ++back)
             for (int c = 0; c < conv.run; ++c)
               window[back - 1][c] = state(back, c);
         });
}

void Strip::walk(const Val &steps, const char *beside, const Val &usual,
                 function_ref<void(const Token &)> body) {
  // Each turn starts the next one's loads.
  const int tokensAtOnce = conv.run == 4 && !beside ? 8 : 4;
  const auto readAhead = [&](const Val &from) {
    Vals stored;
    for (int i = 0; i < tokensAtOnce; ++i)
      for (const char *tensor : {"x", beside})
        if (tensor)
          stored.append(readStored(k,
                                   address(tensor, min(from + i, min(first + steps, tokens) - 1)),
                                   conv.dtype, conv.run));
    return stored;
  };
  k.when(steps > 0, [&] {
    const Vals opening = readAhead(first);
    std::vector<Var> ahead(opening.begin(), opening.end());
    k.forRange(first, first + steps, tokensAtOnce, [&](const Val &from) {
      const Vals stored(ahead.begin(), ahead.end());
      llvm::copy(readAhead(from + tokensAtOnce), ahead.begin());
      Vals sequences;
      Val plain = usual & (from + tokensAtOnce <= first + count) & (*age >= conv.width - 1) &
                  (*sequence >= 0);
      for (int i = 0; i < tokensAtOnce; ++i) {
        sequences.push_back(sequenceOf(min(from + i, tokens - 1)));
        plain = plain & (sequences[i] == *sequence);
      }
      const auto takeAll = [&](bool arePlain) {
        ArrayRef<Val> rest = stored;
        const size_t each = stored.size() / tokensAtOnce / (beside ? 2 : 1);
        const auto next = [&] {
          return floatsOf(Vals(std::exchange(rest, rest.drop_front(each)).take_front(each)));
        };
        for (int i = 0; i < tokensAtOnce; ++i) {
          Token token{.index = from + i, .inputs = {next()}, .plain = arePlain};
          token.beside = beside ? next() : Vals();
          slide(token, sequences[i]);
          body(token);
        }
      };
      k.when(plain, [&] { takeAll(true); }, [&] { takeAll(false); });
    });
  });
}

void Strip::slide(Token &token, const Val &ofSequence) {
  *age = token.plain ? k.i32(conv.width) : select(ofSequence == *sequence, *age + 1, 0);
  *sequence = ofSequence;
  token.age = *age;
  token.exists = token.holds((token.index < tokens) & (ofSequence >= 0));
  // A token of another sequence stays out of every later one's reach too.
  for (int back = 1; back < conv.width; ++back)
    token.inputs.push_back(llvm::map_to_vector<4>(
        window[back - 1], [&](const Val &x) { return select(token.age >= back, x, 0.0); }));
  for (int back = 1; back < conv.width; ++back)
    llvm::copy(token.inputs[back - 1], window[back - 1].begin());
}

Vals Strip::convolve(const Token &token) const {
  Vals sums = bias;
  for (int back = conv.width - 1; back >= 0; --back)
    for (int c = 0; c < conv.run; ++c)
      sums[c] = fma(weight(back, c), token.inputs[back][c], sums[c]);
  return sums;
}

} // namespace lanewise
