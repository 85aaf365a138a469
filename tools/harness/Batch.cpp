#include "tools/harness/Batch.h"

#include "runtime/Error.h"
#include "tools/harness/Random.h"
#include "tools/reference/Parallel.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace lanewise::harness {
namespace {

using std::to_string;

constexpr int64_t maxIndex = std::numeric_limits<int32_t>::max();
/// Stored e4m3 numbers are this much larger than the values that they stand for, or about.
constexpr double e4m3Deviation = 16;

} // namespace

Dims offsetsOf(const Dims &lengths) {
  Dims offsets = {0};
  for (int64_t length : lengths)
    offsets.push_back(checkedSize(offsets.back(), 1, length));
  return offsets;
}

void requireLengths(const std::string &name, const Dims &lengths, int64_t batch) {
  if (!lengths.empty() && std::ssize(lengths) != batch)
    throw badInput(name + " has " + to_string(lengths.size()) + " lengths, but the batch has " +
                   to_string(batch) + " rows");
  for (int64_t length : lengths)
    if (length < 0)
      throw badInput(name + " has the length " + to_string(length) + ", but none can be negative");
}

void requireUnevenSizes(const Shape &shape) {
  constexpr int64_t maxBatch = 1 << 24;
  if (shape.batch > maxBatch || std::max(shape.qLen, shape.kvLen) > maxIndex)
    throw badInput("the example is too large: uneven random inputs have at most 2^24 rows, each "
                   "of fewer than 2^31 tokens");
}

HostTensor shuffledPages(const std::string &table, int64_t pages, uint64_t seed) {
  if (pages > maxIndex)
    throw badInput("the cache is too large: it would have " + to_string(pages) + " pages");
  HostTensor order = named(table, [&] { return HostTensor(DType::I32, {pages}); });
  fillPermutation(order, RandomStream(seed, "pages"));
  return order;
}

int64_t wildPage(int64_t pages, int64_t n) {
  const std::array<int64_t, 5> wild = {maxIndex, -1, pages, -maxIndex - 1, 1 << 30};
  return wild[n % wild.size()];
}

Names batchInputs(const Spec &spec, bool appends) {
  Names names = {"k", "v"};
  if (spec[key::layout] == Layout::Packed)
    names.emplace_back("cu_seqlens_q");
  if (spec[key::pageSize])
    names.emplace_back("block_table");
  if (spec[key::pageSize] || appends)
    names.emplace_back("kv_lens");
  else if (spec[key::layout] == Layout::Packed)
    names.emplace_back("cu_seqlens_kv");
  if (spec[key::kvDType] == DType::F8E4M3)
    names.insert(names.end(), {"k_scale", "v_scale"});
  if (isFp8(spec))
    names.emplace_back("q_scale");
  return names;
}

BatchBuilder::BatchBuilder(const Spec &spec, const Shape &shape, uint64_t seed, Tensors &tensors,
                           bool appends)
    : spec(spec), shape(shape), seed(seed), tensors(tensors), appends(appends),
      uneven(spec[key::layout] == Layout::Packed || spec[key::pageSize] || appends ||
             !shape.kvLens.empty()) {
  requireLengths("q_lens", shape.qLens, shape.batch);
  requireLengths("kv_lens", shape.kvLens, shape.batch);
  if (!shape.qLens.empty() && spec[key::layout] != Layout::Packed)
    throw badInput("q_lens needs the packed layout: in any other, every row has q_len queries");
  if (uneven)
    chooseLengths();
}

void BatchBuilder::chooseLengths() {
  requireUnevenSizes(shape);
  RandomStream random(seed, "lengths");
  for (int64_t b = 0; b < shape.batch; ++b) {
    auto upTo = [&](int64_t least, int64_t most, int64_t draw) {
      return b == 0 || least >= most ? most : least + random.below(most - least + 1, 2 * b + draw);
    };
    int64_t qLen = spec[key::layout] == Layout::Packed ? upTo(1, shape.qLen, 0) : shape.qLen;
    qLens.push_back(shape.qLens.empty() ? qLen : shape.qLens[b]);
    // Keys count the queries' own tokens, so an example of equal lengths has them in every row.
    int64_t history = shape.kvLen - shape.qLen;
    int64_t kvLen = history < 0 ? upTo(1, shape.kvLen, 1) : qLens[b] + upTo(0, history, 1);
    kvLens.push_back(shape.kvLens.empty() ? kvLen : shape.kvLens[b]);
  }
}

int64_t BatchBuilder::longestKv() const { return kvLens.empty() ? 0 : std::ranges::max(kvLens); }

Dims BatchBuilder::rowsOf(int64_t heads, int64_t length, const Dims &lengths) const {
  if (spec[key::layout] == Layout::Packed)
    return {checkedSize(offsetsOf(lengths).back(), 1, shape.spareTokens), heads};
  return spec[key::layout] == Layout::Bhsd ? Dims{shape.batch, heads, length}
                                           : Dims{shape.batch, length, heads};
}

void BatchBuilder::addTokens(const std::string &name, int64_t heads, int64_t dim) {
  Dims sizes = rowsOf(heads, shape.qLen, qLens);
  sizes.push_back(dim);
  const HostTensor &tensor =
      addTensor(tensors, name, spec[isFp8(spec) ? key::qDType : key::dtype], sizes);
  const bool packed = spec[key::layout] == Layout::Packed;
  if (isFp8(spec))
    addScale(name, heads, packed ? sizes[0] : shape.qLen, packed);
  if (packed)
    sizes[0] -= shape.spareTokens;
  fillNormal(tensor.view(sizes, tensor.strides), seed, name, isFp8(spec) ? e4m3Deviation : 1);
}

void addIndices(Tensors &tensors, const std::string &name, const Dims &values) {
  if (!values.empty() && std::ranges::max(values) > maxIndex)
    throw badInput("'" + name + "' is too large: " + to_string(std::ranges::max(values)) +
                   " does not fit in 32 bits");
  addTensor(tensors, name, DType::I32, {std::ssize(values)})
      .generate([&](const Dims &, int64_t place) { return values[place]; });
}

void BatchBuilder::addCaches() {
  bool packed = spec[key::layout] == Layout::Packed;
  if (packed)
    addIndices(tensors, "cu_seqlens_q", offsetsOf(qLens));
  if (packed && !spec[key::pageSize])
    addIndices(tensors, "cu_seqlens_kv", offsetsOf(kvLens));
  else if (uneven)
    addIndices(tensors, "kv_lens", kvLens);
  allocateCaches(spec[key::pageSize]
                     ? Dims{addBlockTable(), *spec[key::pageSize], shape.kvHeads}
                     : rowsOf(shape.kvHeads, std::max(shape.kvLen, longestKv()), kvLens));
  const char *queries = appends ? "k_new" : "q";
  for (const std::string name : {"k", "v"}) {
    if (spec[key::kvDType] == DType::F8E4M3)
      addScale(name, shape.kvHeads, reference::Call(spec, viewsOf(tensors), {}, queries).kvSize,
               tensors.contains("cu_seqlens_kv"));
    if (uneven)
      fillCache({spec, viewsOf(tensors), {}, queries}, name);
    else
      fillNormal(tensors.at(name), seed, name,
                 spec[key::kvDType] == DType::F8E4M3 ? e4m3Deviation : 1);
  }
}

int64_t BatchBuilder::addBlockTable() {
  auto pagesOf = [&](int64_t keys) {
    return (keys + *spec[key::pageSize] - 1) / *spec[key::pageSize];
  };
  Dims counts;
  std::ranges::transform(kvLens, std::back_inserter(counts), pagesOf);
  Dims firsts = offsetsOf(counts);
  int64_t pages = firsts.back() + shape.sparePages;
  HostTensor order = shuffledPages("block_table", pages, seed + shape.pageSeed);
  const HostTensor &table = addTensor(tensors, "block_table", DType::I32,
                                      {shape.batch, pagesOf(longestKv()) + shape.spareEntries});
  table.generate([&](const Dims &index, int64_t place) {
    return index[1] < counts[index[0]] ? order.integer({firsts[index[0]] + index[1]})
                                       : wildPage(pages, place);
  });
  return pages;
}

void BatchBuilder::allocateCaches(const Dims &rows) {
  auto withWidth = [&](int64_t width) {
    Dims sizes = rows;
    sizes.push_back(width);
    return sizes;
  };
  if (!shape.fusedKv) {
    addTensor(tensors, "k", spec[key::kvDType], withWidth(spec[key::headDim]));
    addTensor(tensors, "v", spec[key::kvDType], withWidth(spec[key::vHeadDim]));
    return;
  }
  HostTensor both = addTensor(tensors, "k", spec[key::kvDType],
                              withWidth(spec[key::headDim] + spec[key::vHeadDim]));
  tensors["k"] = both.view(withWidth(spec[key::headDim]), both.strides);
  tensors["v"] = both.view(withWidth(spec[key::vHeadDim]), both.strides, spec[key::headDim]);
}

void BatchBuilder::addScale(const std::string &rows, int64_t heads, int64_t tokens, bool packed) {
  const std::string name = rows + "_scale";
  Dims sizes = {shape.scalePerHead ? heads : 1};
  if (const std::optional<int> block = spec[key::scaleBlock])
    sizes = {packed ? 1 : shape.batch, sizes[0],
             packed ? tokens / *block + shape.batch : (tokens + *block - 1) / *block};
  else if (isFp8(spec))
    sizes = {shape.scalePerHead ? shape.batch : 1, sizes[0], 1};
  RandomStream random(seed, name);
  addTensor(tensors, name, DType::F32, sizes).generate([&](const Dims &, int64_t place) {
    return (0.5 + random.uniform(place)) / e4m3Deviation;
  });
}

void BatchBuilder::fillCache(const reference::Call &call, const std::string &name) const {
  const HostTensor &cache = tensors.at(name);
  int64_t width = cache.shape.back();
  double deviation = cache.dtype == DType::F8E4M3 ? e4m3Deviation : 1;
  bool freesKeys = spec[key::pageSize] || spec[key::layout] == Layout::Packed;
  reference::parallelFor(shape.batch * shape.kvHeads, [&](int64_t i) {
    int64_t b = i / shape.kvHeads, head = i % shape.kvHeads;
    RandomStream random(seed, name + " " + to_string(b) + " " + to_string(head));
    int64_t end = kvLens[b] - (appends ? qLens[b] : 0);
    for (int64_t kv = freesKeys ? call.firstLiveKey(b) : 0; kv < end; ++kv)
      random.storeNormals(cache.dtype, call.slot(cache, b, head, kv), kv * width, width, deviation);
  });
}

HostTensor named(const std::string &name, const std::function<HostTensor()> &make) {
  try {
    return make();
  } catch (const Error &error) {
    throw Error(error.kind, "'" + name + "': " + error.what());
  }
}

HostTensor &addTensor(Tensors &tensors, const std::string &name, DType dtype, const Dims &shape) {
  return tensors[name] = named(name, [&] { return HostTensor(dtype, shape); });
}

Dims shapeOf(const Tensors &tensors, const std::string &name, size_t rank) {
  const Dims &shape = tensors.at(name).shape;
  if (shape.size() != rank)
    throw badInput("tensor '" + name + "' has shape " + reference::toString(shape) +
                   ", but must have " + to_string(rank) + " axes");
  return shape;
}

} // namespace lanewise::harness
