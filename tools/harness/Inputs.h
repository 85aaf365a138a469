// The tensors of a call: random inputs for a spec, and outputs to fit them.
#pragma once

#include "tools/harness/HostTensor.h"

#include <any>
#include <functional>

namespace lanewise::harness {

/// The sizes and arrangement of random inputs. What a spec has no use for is ignored.
struct Shape {
  /// In a packed or paged call, or an append, the first row has these lengths and the others are
  /// shorter at random, unless the lists below give them. An append's queries are its new tokens.
  /// A merge has (batch, qHeads, qLen) rows.
  int64_t batch = 1, qHeads = 1, kvHeads = 1, qLen = 1, kvLen = 1;
  /// Exact lengths, one for each of `batch` rows. `qLens` needs the packed layout. `kvLens` gives
  /// a dense call a `kv_lens` tensor, and its K and V room for at least `kvLen` keys.
  Dims qLens = {}, kvLens = {};
  uint64_t pageSeed = 0;    ///< Moves the pages, and changes no key or value.
  int64_t sparePages = 2;   ///< Pages that no row uses.
  int64_t spareEntries = 1; ///< Columns of the block table past the longest row's.
  int64_t spareTokens = 0;  ///< Rows of each packed tensor past the last sequence.
  bool fusedKv = false;     ///< Whether `k` and `v` are interleaved views of one tensor.
  bool scalePerHead = true; ///< Else an e4m3 cache's scales have size 1.
  int64_t rotaryDim = 0;    ///< 0 for the most that the head dim allows.
  bool rotateQ = true;      ///< Whether an append with rotary embedding is given `q`.
  std::any own = {};        ///< What only one op has, as a type from that op's folder.

  /// `own`, or the default where it is empty.
  template <class Own> Own ownAs() const {
    return own.has_value() ? std::any_cast<Own>(own) : Own();
  }
};

/// A spec's example, as a user has changed it.
struct Sizes {
  /// The number `name`, or else its `twin`, or else `fallback`. A negative one is bad input.
  int64_t get(const std::string &name, int64_t fallback, const std::string &twin = "") const;

  std::map<std::string, int64_t> numbers;
  std::map<std::string, Dims> lists = {};
};

/// What the sizes say of any op. Left out, there are 2 batch rows, 4 heads and 256 tokens; one head
/// count or length stands for both.
Shape exampleShape(Sizes sizes);

/// The required inputs. Cache that no row uses is NaN, as are the slots that an append will fill
/// and, when packed or paged, the keys behind every query's window. Unused entries of the block
/// table are wild. A packed or paged key depends on the seed, its row and its position alone. A "?"
/// size of an aux tensor is the least that holds the mods' indices.
Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars, uint64_t seed);

/// Adds the outputs that are not inputs too, filled with NaN: `out` and `lse`, or `q_out`.
void addOutputs(const Spec &spec, Tensors &tensors);

/// Adds random aux tensors to a call's other inputs. `reachOf` gives the least shapes that the mods
/// need, with the tensors as they then are.
void addAux(const Spec &spec, uint64_t seed, Tensors &tensors,
            const std::function<std::map<std::string, Dims>()> &reachOf);

/// An unfilled aux tensor with the declared strides and offset, and at least `reach` in each size
/// that the spec leaves open.
HostTensor makeAux(const AuxSpec &aux, const Dims &reach);

} // namespace lanewise::harness
