#pragma once

#include "templates/SparseMla/Spec.h"
#include "tools/reference/Call.h"

namespace lanewise {
namespace mla = ops::sparse_mla;
} // namespace lanewise

#include <array>

namespace lanewise::reference {

/// One of a sparse MLA's two caches. It indexes arrays.
enum MlaSource { Ori, Cmp };
constexpr std::array<MlaSource, 2> mlaSources = {Ori, Cmp};

/// The name of a source's argument: "cmp_kv" for (Cmp, "_kv"), and "seqused_ori_kv" for (Ori,
/// "_kv", "seqused_").
std::string argumentOf(MlaSource source, const std::string &suffix, const std::string &prefix = "");

/// The spec, stating the window's sides that its scalars give at a launch with `scalars`.
Spec withStatedWindow(Spec spec, const Scalars &scalars);

struct MlaSequence {
  /// At h = q = 0. `qLen` counts the used queries, and the keys are the original ones.
  Row row;
  int64_t qSpan = 0; ///< The queries that are written, used or not.
  std::array<int64_t, 2> starts = {}, lengths = {};
  int64_t fullLen = 0; ///< The tokens that the compressed entries were made from.
};

/// The arguments of one sparse MLA. Lengths are read once, here, and clamped.
class MlaCall : public RowCall {
public:
  MlaCall(Spec stated, Views given, const Scalars &scalars = {});

  /// Rows are ordered by b, then q, then h. Unused queries are among them.
  Row row(int64_t index) const;
  const MlaSequence &sequence(int64_t b) const { return sequences[b]; }

  /// The entries [first, last) that the mask keeps for query `q`; (0, 0) when there are none.
  std::pair<int64_t, int64_t> range(MlaSource source, int64_t b, int64_t q) const;
  /// How many of a query's indices count, valid or not. Absent when the source has no lists.
  std::optional<int64_t> listLength(MlaSource source, int64_t b, int64_t q) const;
  /// The entries that a query attends to, in its list's order and with its repeats.
  Dims visible(MlaSource source, int64_t b, int64_t q) const;
  /// For each entry of a sequence, whether any query attends to it.
  std::vector<bool> reached(MlaSource source, int64_t b) const;
  /// Every row with every entry that it attends to.
  double scoreCount() const;

  /// The most entries that a sequence can have; in a packed cache, that all can have.
  int64_t capacity(MlaSource source) const;
  /// Null when the entry's page is outside the cache.
  std::byte *latent(MlaSource source, int64_t b, int64_t entry) const;
  /// Element `i` of the axis after the tokens, in a tensor that is laid out as the queries are.
  std::byte *token(const View &tensor, int64_t b, int64_t q, int64_t i = 0) const;
  const std::byte *query(const Row &row) const { return vectorOf("q", row); }
  std::byte *out(const Row &row) const { return vectorOf("out", row); }
  /// Null when the call has no such tensor.
  std::byte *lse(const Row &row, const std::string &name = "lse") const;

  /// A source's tensors, each null when it is not given.
  struct Source {
    const View *cache, *table, *offsets, *used, *lists, *listLengths;
  };
  std::array<Source, 2> sources;

private:
  MlaSequence readSequence(int64_t b) const;
  void readSpan(MlaSource source, MlaSequence &sequence) const;
  std::byte *vectorOf(const std::string &name, const Row &row) const;

  const View *qOffsets;
  std::vector<MlaSequence> sequences;
};

} // namespace lanewise::reference
