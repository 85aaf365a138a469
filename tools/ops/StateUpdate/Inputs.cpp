#include "tools/ops/StateUpdate/Inputs.h"

#include "runtime/Error.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/reference/Parallel.h"

#include <algorithm>

namespace lanewise::harness {
namespace {

using std::to_string;

/// Builds each tensor with all of its axes, and at the end drops those that a caller usually leaves
/// out.
class StateBuilder {
public:
  StateBuilder(const Spec &spec, const Shape &given, const Scalars &scalars, uint64_t seed)
      : spec(spec), shape(given.ownAs<StateShape>()), batch(given.batch), seed(seed),
        padSlot(reference::integerOf(scalars, "pad_slot_id", -1)),
        cacheSteps(reference::integerOf(scalars, "cache_steps", 0)),
        writesState(reference::integerOf(scalars, "disable_state_update", 0) == 0) {
    shape.packed |= !shape.lengths.empty();
    shape.accepted |= !shape.acceptedTokens.empty();
    shape.slotIndices |= shape.accepted;
    columns = shape.accepted ? spec[ssm::tokens] : 1;
  }

  Tensors build() {
    addTokens();
    addWeights();
    addSlots();
    if (shape.accepted)
      addCounts("num_accepted_tokens", shape.acceptedTokens);
    if (shape.intermediates)
      addIntermediates();
    if (shape.randSeed)
      std::ranges::copy(std::as_bytes(std::span(&*shape.randSeed, 1)),
                        addTensor(tensors, "rand_seed", DType::I64, {1}).data);
    dropAxes();
    return std::move(tensors);
  }

private:
  DType dtypeOf(const std::string &input) const {
    const std::map<std::string, DType> dtypes = {{"x", spec[key::dtype]},
                                                 {"B", spec[ssm::bDType]},
                                                 {"C", spec[ssm::cDType]},
                                                 {"z", spec[ssm::zDType]},
                                                 {"dt", spec[ssm::weightDType]},
                                                 {"D", spec[ssm::dDType]},
                                                 {"dt_bias", spec[ssm::dtBiasDType]}};
    return dtypes.at(input);
  }

  void fillUniform(const std::string &name, double low, double high) const {
    RandomStream random(seed, name);
    tensors.at(name).generate(
        [&](const Dims &, int64_t place) { return low + (high - low) * random.uniform(place); });
  }

  /// One number for each row: `given`, or else 0 to `tokens` at random.
  const HostTensor &addCounts(const std::string &name, const Dims &given) {
    if (!given.empty() && std::ssize(given) != batch)
      throw badInput(name + " is given " + to_string(given.size()) + " counts, but batch is " +
                     to_string(batch));
    RandomStream random(seed, name);
    const HostTensor &counts = addTensor(tensors, name, shape.indexDType, {batch});
    counts.generate([&](const Dims &, int64_t b) {
      return double(given.empty() ? random.below(spec[ssm::tokens] + 1, b) : given[b]);
    });
    return counts;
  }

  /// Gives the tokens of all rows.
  int64_t addOffsets() {
    for (int64_t length : shape.lengths)
      if (length < 0 || length > spec[ssm::tokens])
        throw badInput("a row cannot have " + to_string(length) +
                       " tokens: the spec's `tokens` allows 0 to " + to_string(spec[ssm::tokens]));
    HostTensor lengths = addCounts("cu_seqlens", shape.lengths);
    if (shape.lengths.empty() && batch > 0)
      lengths.set({0}, spec[ssm::tokens]);
    const HostTensor &offsets = addTensor(tensors, "cu_seqlens", shape.indexDType, {batch + 1});
    offsets.set({0}, 0);
    for (int64_t b = 0; b < batch; ++b)
      offsets.set({b + 1}, offsets.get({b}) + lengths.get({b}));
    return offsets.integer({batch});
  }

  /// A tensor whose last `repeated` axes have a stride of 0.
  void addRepeated(const std::string &name, DType dtype, const Dims &full, int repeated) {
    Dims stored(full.begin(), full.end() - repeated), strides = denseStrides(stored);
    strides.resize(full.size());
    tensors[name] = addTensor(tensors, name, dtype, stored).view(full, strides);
  }

  void addTokens() {
    int64_t first = shape.packed ? addOffsets() + shape.spareTokens : batch;
    int64_t second = shape.packed ? 1 : spec[ssm::tokens];
    std::vector<std::string> names = {"x", "B", "C", "dt"};
    if (shape.z)
      names.insert(names.begin(), "z");
    for (const std::string &name : names) {
      bool grouped = name == "B" || name == "C";
      addRepeated(name, dtypeOf(name),
                  {first, second, grouped ? shape.groups : shape.heads,
                   grouped ? spec[ssm::dstate] : spec[ssm::dim]},
                  name == "dt" && shape.dtPerHead ? 1 : 0);
      fillNormal(tensors.at(name), seed, name);
    }
    if (!spec[ssm::dtSoftplus])
      fillUniform("dt", 0.01, 0.5);
  }

  void addWeights() {
    addRepeated("A", spec[ssm::aDType], {shape.heads, spec[ssm::dim], spec[ssm::dstate]},
                shape.aPerHead ? 2 : 0);
    fillUniform("A", -4, -0.25);
    auto add = [&](const std::string &name, double low, double high) {
      addRepeated(name, dtypeOf(name), {shape.heads, spec[ssm::dim]}, shape.dtPerHead ? 1 : 0);
      fillUniform(name, low, high);
    };
    if (shape.d)
      add("D", -2, 2);
    if (shape.dtBias)
      add("dt_bias", spec[ssm::dtSoftplus] ? -4 : 0, spec[ssm::dtSoftplus] ? 0 : 0.25);
  }

  /// The slots in the order in which they are handed out. `pad_slot_id` is not among them.
  Dims shuffleSlots(int64_t needed) {
    slots = needed + shape.spareSlots;
    slots += shape.slotIndices && padSlot >= 0 && padSlot < slots ? 1 : 0;
    HostTensor shuffled = named("state", [&] { return HostTensor(DType::I64, {slots}); });
    int64_t fixed = shape.slotIndices ? 0 : batch;
    fillPermutation(shuffled.view({slots - fixed}, {1}, fixed), {seed, "slots"});
    Dims order;
    for (int64_t i = 0; i < slots; ++i)
      if (int64_t slot = i < fixed ? i : fixed + shuffled.integer({i});
          !shape.slotIndices || slot != padSlot)
        order.push_back(slot);
    return order;
  }

  void addSlots() {
    int64_t used = checkedSize(batch, columns);
    Dims order = shuffleSlots(checkedSize(used, shape.destinations ? 2 : 1));
    addState(std::span(order).first(used));
    auto addIndices = [&](const std::string &name, int64_t first) {
      addTensor(tensors, name, shape.indexDType, {batch, columns})
          .generate([&](const Dims &, int64_t place) { return double(order[first + place]); });
    };
    if (shape.slotIndices)
      addIndices("state_batch_indices", 0);
    if (shape.destinations)
      addIndices("dst_state_batch_indices", used);
    else if (writesState && (shape.accepted || shape.intermediates))
      addIndices("dst_state_batch_indices", 0);
  }

  void addState(std::span<const int64_t> filled) {
    // Five deviations fit an i16.
    constexpr double quantised = 6000;
    Dims full = {slots, shape.heads, spec[ssm::dim], spec[ssm::dstate]},
         strides = denseStrides(full);
    int64_t count = checkedSize(shape.heads, int64_t{spec[ssm::dim]} * spec[ssm::dstate]);
    strides[0] += shape.slotPadding;
    const HostTensor &state = tensors["state"] =
        named("state", [&] { return HostTensor(spec[ssm::stateDType], full, strides); });
    bool scaled = spec[ssm::stateDType] == DType::I16;
    RandomStream random(seed, "state"), scales(seed, "state_scale");
    reference::parallelFor(std::ssize(filled), [&](int64_t i) {
      random.storeNormals(state.dtype, state.at({filled[i]}), i * count, count,
                          scaled ? quantised : 1);
    });
    if (!scaled)
      return;
    int64_t channels = shape.heads * spec[ssm::dim];
    const HostTensor &scale =
        addTensor(tensors, "state_scale", DType::F32, {slots, shape.heads, spec[ssm::dim], 1});
    for (int64_t i = 0; i < std::ssize(filled); ++i)
      scale.view({channels}, {1}, filled[i] * channels).generate([&](const Dims &, int64_t place) {
        return (0.5 + scales.uniform(i * channels + place)) / quantised;
      });
  }

  void addIntermediates() {
    int64_t rows = shape.intermediateIndices ? batch + shape.spareSlots : slots;
    Dims full = {rows, cacheSteps > 0 ? cacheSteps : spec[ssm::tokens], shape.heads,
                 spec[ssm::dim]};
    if (spec[ssm::stateDType] == DType::I16)
      addTensor(tensors, "intermediate_state_scales", DType::F32, full);
    full.push_back(spec[ssm::dstate]);
    addTensor(tensors, "intermediate_states_buffer", spec[ssm::stateDType], full);
    if (!shape.intermediateIndices)
      return;
    HostTensor order(shape.indexDType, {rows});
    fillPermutation(order, {seed, "intermediate_state_indices"});
    tensors["intermediate_state_indices"] = order.view({batch}, {1});
  }

  void dropAxes() {
    for (const char *name : {"x", "dt", "z", "B", "C"})
      dropAxis(tensors, name, 1);
    dropAxis(tensors, "state_scale", 3);
    for (const char *name : {"state_batch_indices", "dst_state_batch_indices"})
      if (!shape.accepted)
        dropAxis(tensors, name, 1);
  }

  const Spec &spec;
  StateShape shape;
  int64_t batch;
  uint64_t seed;
  int64_t padSlot, cacheSteps, columns = 1, slots = 0;
  bool writesState;
  Tensors tensors;
};

} // namespace

void dropAxis(Tensors &tensors, const std::string &name, int axis) {
  auto found = tensors.find(name);
  if (found == tensors.end() || found->second.shape[axis] != 1)
    return;
  found->second.shape.erase(found->second.shape.begin() + axis);
  found->second.strides.erase(found->second.strides.begin() + axis);
}

Tensors randomStateInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                          uint64_t seed) {
  const auto state = shape.ownAs<StateShape>();
  if (state.groups <= 0 || state.heads % state.groups != 0)
    throw badInput("heads (" + to_string(state.heads) + ") must be a multiple of groups (" +
                   to_string(state.groups) + "), which must be positive");
  return StateBuilder(spec, shape, scalars, seed).build();
}

} // namespace lanewise::harness
