// A scan's mods over tiles, and their derivatives.
#pragma once

#include "templates/Scan/Tiles.h"

namespace lanewise {

/// One of the three mods, at some tokens of one head.
class ScanMod {
public:
  /// An element's token in the sequence, its channel, and whether it exists.
  struct Place {
    Val token, channel, exists;
    Vals inputs = {}; ///< The mod's floats, if they do not come in tiles.
  };
  using Where = std::function<Place(Val row, Val col)>;

  /// `tokens` says which lines of a tile are those of one channel.
  ScanMod(KernelBuilder &k, mlir::Block &mod, const Val &row, const Val &head, tile::Along tokens,
          Where where)
      : k(k), mod(mod), row(row), head(head), tokens(tokens), where(std::move(where)) {}

  /// Of a chunk, with a row for each token. A gate by channel has those of one slice of the keys.
  static ScanMod gateOf(const Chunk &chunk, const Val &keySlice = {});
  static ScanMod stepOf(const Chunk &chunk);

  /// Gives `finish` of each element's value, which is 0 where it does not exist. An input that the
  /// mod does not read need not exist.
  Val apply(mlir::Type shape, llvm::ArrayRef<Val> inputs = {},
            llvm::function_ref<Val(Val)> finish = nullptr) const;
  /// From the gradient of the mod's value, those of its floats. Adds to those of learnt tensors.
  Vals pullBack(const Val &gradient, llvm::ArrayRef<Val> inputs = {}) const;

private:
  /// The mod's arguments, from `place` or from the elements of those `inputs` that exist.
  mlir::IRMapping bind(const Place &place, llvm::ArrayRef<Val> inputs,
                       llvm::ArrayRef<Val> elements) const;
  Val placeOf(lw::AuxLoadOp load, mlir::IRMapping &known) const;
  void learn(lw::AuxLoadOp load, const Val &terms, const Val &places) const;

  KernelBuilder &k;
  mlir::Block &mod;
  Val row, head;
  tile::Along tokens;
  Where where;
};

/// A log decay in base 2, raised to where float32 has long made the decay 0.
Val logTwoOfDecay(const Val &log);

/// Of one token and channel. These read `g` and `beta`.
Val rawGate(KernelBuilder &k, const Scan &scan, const Val &batch, const Val &head, const Val &token,
            const Val &channel);
Val rawStep(KernelBuilder &k, const Scan &scan, const Val &batch, const Val &head,
            const Val &token);

/// What a backward pass needs of the output mod, whose derivatives it has.
struct OutputSlopes {
  explicit OutputSlopes(const Scan &scan);

  bool scalesY;  ///< Whether the derivative by `y` is other than 1.
  bool passesV;  ///< Whether that by `v` is other than 0.
  bool needY;    ///< Whether any depends on `y`.
  bool anything; ///< Whether the mod has a part in any gradient.
};

} // namespace lanewise
