#include "tools/ops/SparseMla/Inputs.h"

#include "runtime/Error.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/ops/SparseMla/Latent.h"
#include "tools/reference/Parallel.h"

#include <algorithm>

namespace lanewise::harness {
namespace {

using reference::argumentOf;
using reference::Cmp;
using reference::MlaCall;
using reference::MlaSource;
using reference::Ori;
using std::to_string;

constexpr double peak = 2;

class MlaBuilder {
public:
  MlaBuilder(const Spec &spec, const Shape &shape, uint64_t seed)
      : spec(spec), shape(shape), mla(shape.ownAs<MlaShape>()), seed(seed) {
    if (mla.hasOri)
      sources.push_back(Ori);
    if (mla.hasCmp.value_or(spec[mla::cmpRatio] > 1))
      sources.push_back(Cmp);
    requireShape();
    lengths[Ori] = shape.kvLens.empty() ? Dims(shape.batch, shape.kvLen) : shape.kvLens;
    lengths[Cmp] = mla.cmpLens;
    for (size_t b = lengths[Cmp].size(); b < lengths[Ori].size(); ++b)
      lengths[Cmp].push_back(lengths[Ori][b] / spec[mla::cmpRatio]);
  }

  /// Each step reads what the steps before it added, so each takes a new call.
  Tensors build() {
    addSizes();
    for (MlaSource source : sources) {
      if (topkOf(source) > 0)
        addLists({spec, viewsOf(tensors)}, source);
      if (paged())
        placePages({spec, viewsOf(tensors)}, source);
      fillCache({spec, viewsOf(tensors)}, source);
    }
    fillQueries({spec, viewsOf(tensors)});
    return std::move(tensors);
  }

  Tensors outline() {
    addSizes();
    for (MlaSource source : sources) {
      if (topkOf(source) == 0)
        continue;
      Dims sizes = perToken({1, topkOf(source)});
      tensors[argumentOf(source, "_sparse_indices")] = {DType::I32, sizes, Dims(sizes.size())};
      addListLengths(source);
    }
    return std::move(tensors);
  }

private:
  void addSizes() {
    addQueries();
    addLengths();
    for (MlaSource source : sources)
      addCache(source);
  }

  bool paged() const { return spec[mla::layoutKv] == mla::MlaLayout::PaBbnd; }
  int64_t topkOf(MlaSource source) const { return source == Ori ? mla.oriTopk : mla.cmpTopk; }
  int64_t pageSizeOf(MlaSource source) const {
    return source == Ori ? mla.oriPageSize : mla.cmpPageSize;
  }

  void requireShape() const {
    requireUnevenSizes(shape);
    requireLengths("q_lens", shape.qLens, shape.batch);
    requireLengths("kv_lens", shape.kvLens, shape.batch);
    if (sources.empty())
      throw badInput("the example has no cache: has_ori_kv or has_cmp_kv must be 1");
    for (MlaSource source : reference::mlaSources) {
      if (paged() && pageSizeOf(source) < 1)
        throw badInput(argumentOf(source, "_page_size") + " must be at least 1");
      if (topkOf(source) > 0 && std::ranges::count(sources, source) == 0)
        throw badInput(argumentOf(source, "_topk") + " needs " + argumentOf(source, "_kv", "has_"));
    }
  }

  void addIndicesIfAny(const std::string &name, const Dims &values) {
    if (!values.empty())
      addIndices(tensors, name, values);
  }

  /// The queries' axes, then `rest`.
  Dims perToken(const Dims &rest) const {
    Dims sizes = tokenAxes;
    sizes.insert(sizes.end(), rest.begin(), rest.end());
    return sizes;
  }

  void addQueries() {
    Dims spans = shape.qLens.empty() ? Dims(shape.batch, shape.qLen) : shape.qLens;
    if (spec[mla::layoutQ] == mla::MlaLayout::Tnd) {
      Dims offsets = offsetsOf(spans);
      addIndices(tensors, "cu_seqlens_q", offsets);
      tokenAxes = {checkedSize(offsets.back(), 1, shape.spareTokens)};
    } else {
      addIndicesIfAny("seqused_q", shape.qLens);
      tokenAxes = {shape.batch, shape.qLens.empty() ? shape.qLen : std::ranges::max(spans)};
    }
    addIndicesIfAny("seqused_q", mla.usedQueries);
    addTensor(tensors, "q", spec[key::dtype], perToken({shape.qHeads, spec[key::headDim]}));
  }

  void addLengths() {
    bool uneven = spec[mla::layoutKv] == mla::MlaLayout::Bsnd && !shape.kvLens.empty();
    if (paged() || uneven || !mla.hasOri)
      addIndices(tensors, "seqused_ori_kv", lengths[Ori]);
    addIndicesIfAny("seqused_cmp_kv", mla.cmpLens);
    addIndicesIfAny("cmp_residual_kv", mla.residuals);
  }

  /// A paged cache starts with no pages.
  void addCache(MlaSource source) {
    int64_t longest = shape.batch == 0 ? 0 : std::ranges::max(lengths[source]);
    Dims sizes = {shape.batch, longest};
    if (paged()) {
      int64_t pageSize = pageSizeOf(source);
      int64_t entries = checkedSize(1, longest, pageSize - 1) / pageSize + shape.spareEntries;
      addTensor(tensors, argumentOf(source, "_block_table"), DType::I32, {shape.batch, entries});
      sizes = {0, pageSize};
    } else if (spec[mla::layoutKv] == mla::MlaLayout::Tnd) {
      Dims offsets = offsetsOf(lengths[source]);
      addIndices(tensors, argumentOf(source, "_kv", "cu_seqlens_"), offsets);
      sizes = {offsets.back() + shape.spareTokens};
    }
    addLatents(source, sizes);
  }

  void addLatents(MlaSource source, Dims sizes) {
    sizes.insert(sizes.end(), {1, reference::tokenSizeOf(spec)});
    addTensor(tensors, argumentOf(source, "_kv"),
              spec[mla::kvFormat] ? DType::U8 : spec[key::dtype], sizes);
  }

  /// A list takes one entry from each of `topk` equal parts of the query's range, in random order.
  void addLists(const MlaCall &call, MlaSource source) {
    int64_t topk = topkOf(source);
    std::string name = argumentOf(source, "_sparse_indices");
    const HostTensor &lists = addTensor(tensors, name, DType::I32, perToken({1, topk}));
    reference::parallelFor(shape.batch, [&](int64_t b) {
      RandomStream random(seed, name + " " + to_string(b));
      for (int64_t q = 0; q < call.sequence(b).qSpan; ++q) {
        auto [first, last] = call.range(source, b, q);
        auto *list = reinterpret_cast<int32_t *>(call.token(lists, b, q));
        for (int64_t i = 0, count = std::min(topk, last - first); i < count; ++i) {
          int64_t from = (last - first) * i / count, to = (last - first) * (i + 1) / count;
          list[i] = int32_t(first + from + random.below(to - from, 2 * (q * topk + i)));
          std::swap(list[i], list[random.below(i + 1, 2 * (q * topk + i) + 1)]);
        }
      }
    });
    addListLengths(source);
  }

  void addListLengths(MlaSource source) {
    if (!mla.topkLengths)
      return;
    int64_t topk = topkOf(source);
    RandomStream random(seed, argumentOf(source, "_sparse_indices"));
    addTensor(tensors, argumentOf(source, "_topk_length"), DType::I32, perToken({1}))
        .generate([&](const Dims &, int64_t place) { return random.below(topk + 1, place); });
  }

  std::vector<bool> stored(const MlaCall &call, MlaSource source, int64_t b) const {
    return mla.wholeCaches ? std::vector<bool>(lengths[source][b], true) : call.reached(source, b);
  }

  void placePages(const MlaCall &call, MlaSource source) {
    int64_t pageSize = pageSizeOf(source);
    std::vector<std::pair<int64_t, int64_t>> entries;
    for (int64_t b = 0; b < shape.batch; ++b) {
      // A server frees the original pages behind its windows, and keeps every compressed one.
      std::vector<bool> kept =
          source == Ori ? stored(call, source, b) : std::vector<bool>(lengths[source][b], true);
      for (int64_t entry = 0; entry < std::ssize(kept); ++entry) {
        if (kept[entry]) {
          entries.emplace_back(b, entry / pageSize);
          entry += pageSize - 1 - entry % pageSize;
        }
      }
    }
    int64_t pages = std::ssize(entries) + shape.sparePages;
    std::string name = argumentOf(source, "_block_table");
    HostTensor order = shuffledPages(name, pages, seed + shape.pageSeed + source);
    const HostTensor &table = tensors.at(name);
    table.generate([&](const Dims &, int64_t place) { return wildPage(pages, place); });
    for (int64_t i = 0; auto [b, column] : entries)
      table.set({b, column}, order.get({i++}));
    addLatents(source, {pages, pageSize});
  }

  void fillCache(const MlaCall &call, MlaSource source) const {
    reference::parallelFor(shape.batch, [&](int64_t b) {
      RandomStream random(seed, argumentOf(source, "_kv ") + to_string(b));
      std::vector<bool> kept = stored(call, source, b);
      const int64_t width = spec[key::headDim];
      std::vector<float> latent(width);
      for (int64_t entry = 0; entry < std::ssize(kept); ++entry) {
        if (kept[entry] && spec[mla::kvFormat]) {
          random.storeUniforms(DType::F32, reinterpret_cast<std::byte *>(latent.data()),
                               entry * width, width, peak);
          storeLatent(call, source, b, entry, latent);
        } else if (kept[entry]) {
          random.storeUniforms(spec[key::dtype], call.latent(source, b, entry), entry * width,
                               width, peak);
        }
      }
    });
  }

  void fillQueries(const MlaCall &call) const {
    int64_t width = shape.qHeads * spec[key::headDim];
    reference::parallelFor(shape.batch, [&](int64_t b) {
      RandomStream random(seed, "q " + to_string(b));
      for (int64_t q = 0; q < call.sequence(b).row.qLen; ++q)
        random.storeUniforms(spec[key::dtype], call.token(tensors.at("q"), b, q), q * width, width,
                             peak);
    });
  }

  const Spec &spec;
  const Shape &shape;
  MlaShape mla;
  uint64_t seed;
  std::vector<MlaSource> sources;
  std::array<Dims, 2> lengths;
  Dims tokenAxes;
  Tensors tensors;
};

} // namespace

Tensors randomMlaInputs(const Spec &spec, const Shape &shape, uint64_t seed) {
  return MlaBuilder(spec, shape, seed).build();
}

Tensors randomMlaOutline(Spec spec, const Shape &shape, uint64_t seed) {
  spec.set(key::headDim, {});
  spec.set(mla::kvFormat, {});
  return MlaBuilder(spec, shape, seed).outline();
}

} // namespace lanewise::harness
