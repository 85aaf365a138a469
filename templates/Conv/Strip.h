// A thread of a convolution slides a window along a strip of tokens, for a run of channels.
#pragma once

#include "templates/Conv/Op.h"
#include "templates/Kit/Addressing/Sequence.h"

#include <deque>

namespace lanewise {

/// Either op.
struct Conv {
  static constexpr const char *rows = "(cu_seqlens.given ? cu_seqlens.size[0] - 1 : x.size[0])";

  template <typename Op>
  Conv(Op op, const Target &target, int run)
      : target(target), dtype(op.getDtype()), weightType(op.getWeightDtype()),
        width(static_cast<int>(op.getWidth())), silu(op.getSilu()),
        backward(std::is_same_v<Op, lw::CausalConvBackwardOp>), run(run),
        length(backward ? 64 : 32) {}

  /// Room for the strips of every sequence, and at least one for each.
  Formula strips() const;
  /// A backward pass leaves there each strip's sums for the weights, and then for the bias.
  Formula workspaceBytes() const;

  Target target;
  mlir::Type dtype, weightType;
  int width;
  bool silu, backward;
  int run, length;
};

class Strip {
public:
  /// Builds a kernel whose threads each call `body` for their strips.
  static void buildKernel(mlir::ModuleOp variant, const Conv &conv, llvm::StringRef name,
                          llvm::function_ref<void(Strip &)> body);

  /// What the window holds of one token.
  struct Token {
    Val index;                ///< In the sequence. It may be past the end.
    std::vector<Vals> inputs; ///< Its own first, then those before it; 0 in another sequence.
    Val age;                  ///< How many tokens of its sequence come before it, at least.
    Val exists;               ///< False past the end, and for padding.
    Vals beside;              ///< Of the tensor that the walk reads beside `x`.
    /// Known to be the strip's own, in a `usual` walk, with a whole window of its own sequence.
    bool plain;

    /// For a condition that holds of any plain token.
    Val holds(const Val &condition) const { return plain ? index.emitter().flag(true) : condition; }
  };

  /// Fills the window with what comes before the strip. `state` gives the input so many tokens
  /// before the sequence's first, for one of the run's channels.
  void start(llvm::function_ref<Val(int back, int channel)> state = nullptr);
  /// Slides it over `steps` tokens. With `usual` false, none is plain.
  void walk(const Val &steps, const char *beside, const Val &usual,
            llvm::function_ref<void(const Token &)> body);
  /// Before the activation.
  Vals convolve(const Token &token) const;
  /// What multiplies the input so many tokens back.
  const Val &weight(int back, int channel) const {
    return weights[channel * conv.width + conv.width - 1 - back];
  }

  Val address(const char *tensor, const Val &token) const;
  void write(const char *tensor, const Val &token, llvm::ArrayRef<Val> floats) const;

  KernelBuilder &k;
  const Conv &conv;
  Val index, channel; ///< Among all strips; and the run's first.
  Val row, tokens;    ///< Its sequence, and that one's length.
  Val sound;          ///< Whether that lies in the tensor.
  Val first, count;   ///< Its tokens in the sequence.

private:
  Strip(KernelBuilder &k, const Conv &conv, const Val &task);

  Vals readRun(const Val &at, mlir::Type element) const;
  Val sequenceOf(const Val &token) const;
  /// Moves the window on to a token that has its own input, and gives it the rest.
  void slide(Token &token, const Val &ofSequence);

  Val batch, offset;
  Vals weights, bias;
  std::deque<std::vector<Var>> window; ///< The latest token first.
  std::optional<Var> sequence, age;    ///< Of the latest token.
};

Val sigmoid(const Val &x);

void buildConvForward(mlir::ModuleOp variant, const Conv &conv);
void buildConvBackward(mlir::ModuleOp variant, const Conv &conv);

} // namespace lanewise
