#include "runtime/Launch/Executable.h"

#include "runtime/Artifact/FaultReport.h"
#include "runtime/Error.h"
#include "runtime/Launch/Binder.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <mutex>

namespace lanewise {
namespace {

constexpr size_t maxWords = maxKernelArgs + maxTensorMaps * 3 * maxMapRank;

/// The formulas of one kernel's launch.
struct KernelPlan {
  KernelPlan(const Kernel &kernel, const Inputs &inputs) : startsEarly(kernel.startsEarly) {
    Program program(inputs);
    grid = program.add(kernel.grid);
    size_t maps = 0;
    for (const KernelArg &arg : kernel.args) {
      if (const auto *map = std::get_if<TensorMap>(&arg)) {
        add(*map, program);
        ++maps;
      } else {
        words.push_back(program.add(std::get<WordArg>(arg).value));
      }
    }
    if (kernel.args.size() > maxKernelArgs || maps > maxTensorMaps)
      throw badInput("kernel '" + kernel.name + "' needs more than " +
                     std::to_string(maxKernelArgs) + " arguments or " +
                     std::to_string(maxTensorMaps) + " tensor maps; use fewer aux tensors");
    memo = std::make_unique<ProgramMemo>(std::move(program), inputs);
  }

  void add(const TensorMap &map, Program &program) {
    const size_t rank = map.sizes.size();
    if (rank > maxMapRank || map.byteStrides.size() + 1 != rank || map.box.size() != rank)
      throw Error(Error::Kind::Internal, "the tensor map of '" + map.address + "' is malformed");
    words.push_back(program.add(map.address));
    for (const auto *formulas : {&map.sizes, &map.byteStrides, &map.box})
      for (const Formula &formula : *formulas)
        words.push_back(program.add(formula));
  }

  std::unique_ptr<const ProgramMemo> memo;
  bool startsEarly;
  Slot grid = 0;
  std::vector<Slot> words;
};

struct VariantPlan {
  Slot guard = 0, workspaceBytes = 0;
  bool guardReadsAddresses = false;
  std::vector<KernelPlan> kernels;
};

/// The code on one device, by variant and then by kernel.
struct Loaded {
  DLDevice device;
  int cores = 0;
  std::vector<std::vector<std::shared_ptr<const LoadedKernel>>> kernels;
  std::unique_ptr<const Loaded> next;
};

void checkWorkspace(const lw_arguments &arguments, int64_t needed) {
  if (needed <= 0)
    return;
  const size_t given = arguments.workspace ? arguments.workspace_bytes : 0;
  if (given < static_cast<size_t>(needed))
    throw badInput("the workspace has " + std::to_string(given) + " bytes, but this launch needs " +
                   std::to_string(needed));
  if (reinterpret_cast<uintptr_t>(arguments.workspace) % LW_WORKSPACE_ALIGNMENT != 0)
    throw badInput("the workspace must start at a multiple of " +
                   std::to_string(LW_WORKSPACE_ALIGNMENT) + " bytes");
}

int32_t blocksOf(int64_t grid) {
  if (grid < 0 || grid > std::numeric_limits<int32_t>::max())
    throw badInput("the tensors are too large: they need " + std::to_string(grid) + " blocks");
  return static_cast<int32_t>(grid);
}

[[noreturn]] void refuse(const FaultReport &fault) {
  std::string message(fault.text.begin(), std::ranges::find(fault.text, '\0'));
  for (const int64_t number : fault.numbers)
    if (const size_t place = message.find("{}"); place != std::string::npos)
      message.replace(place, 2, std::to_string(number));
  throw badInput(message);
}

} // namespace

class Executable::State {
public:
  State(std::shared_ptr<const Artifact> source, Device &device)
      : artifact(std::move(source)), binder(artifact->signature, device.id()) {
    Program program(binder.inputs());
    for (const Variant &variant : artifact->variants) {
      VariantPlan &plan = variants.emplace_back();
      plan.guard = program.add(variant.guard);
      plan.workspaceBytes = program.add(variant.workspaceBytes);
      plan.guardReadsAddresses = variant.guard.find(".address") != Formula::npos;
      for (const Kernel &kernel : variant.kernels)
        plan.kernels.emplace_back(kernel, binder.inputs());
    }
    choice.emplace(std::move(program), binder.inputs());
    load(device);
  }

  /// Checks the arguments, and leaves the variants' guards and workspace sizes in `slots`.
  const Loaded &prepare(const lw_arguments &arguments, Binder::Data data, Slots &slots) {
    Binder::Tensors tensors;
    const DLDevice device = binder.bind(arguments, data, tensors, slots);
    const Loaded *code = find(device);
    if (!code)
      code = &load(Device::get(device));
    slots[Binder::coresSlot] = code->cores;
    binder.check(tensors, slots);
    choice->run(slots);
    return *code;
  }

  [[nodiscard]] size_t choose(const Slots &slots) const {
    for (size_t i = 0; i < variants.size(); ++i)
      if (slots[variants[i].guard] != 0)
        return i;
    throw badInput("no variant of the kernel takes these tensors");
  }

  const std::shared_ptr<const Artifact> artifact;
  std::vector<VariantPlan> variants;

private:
  [[nodiscard]] const Loaded *find(DLDevice device) const {
    const Loaded *code = newest.load(std::memory_order_acquire);
    while (code && code->device.device_id != device.device_id)
      code = code->next.get();
    return code;
  }

  const Loaded &load(Device &device) {
    const std::scoped_lock lock(loading);
    if (const Loaded *code = find(device.id()))
      return *code;
    if (!device.runs(artifact->target))
      throw badInput("the kernel is for " + artifact->target + ", which " + describe(device.id()) +
                     " (" + device.name() + ") cannot run");
    auto code = std::make_unique<Loaded>();
    code->device = device.id();
    code->cores = device.cores();
    for (const Variant &variant : artifact->variants) {
      auto &kernels = code->kernels.emplace_back();
      for (const Kernel &kernel : variant.kernels)
        kernels.push_back(device.load(kernel));
    }
    code->next = std::move(loaded);
    loaded = std::move(code);
    newest.store(loaded.get(), std::memory_order_release);
    return *loaded;
  }

  Binder binder;
  std::optional<ProgramMemo> choice;
  /// A list that only grows at its head, so launches read it through `newest` with no lock.
  std::unique_ptr<const Loaded> loaded;
  std::atomic<const Loaded *> newest = nullptr;
  std::mutex loading;
};

Executable::Executable(std::shared_ptr<const Artifact> artifact, Device &device)
    : state(std::make_unique<State>(std::move(artifact), device)) {}

Executable::~Executable() = default;

const Artifact &Executable::artifact() const { return *state->artifact; }

const Variant &Executable::variantFor(const lw_arguments &arguments) const {
  Slots slots;
  state->prepare(arguments, Binder::Data::MayBeNull, slots);
  return artifact().variants[state->choose(slots)];
}

size_t Executable::workspaceSize(const lw_arguments &arguments) const {
  Slots slots;
  state->prepare(arguments, Binder::Data::MayBeNull, slots);
  // The launch may come with other addresses, so a guard that reads one could go either way.
  int64_t bytes = 0;
  for (const VariantPlan &variant : state->variants) {
    const bool holds = slots[variant.guard] != 0;
    if (holds || variant.guardReadsAddresses)
      bytes = std::max(bytes, slots[variant.workspaceBytes]);
    if (holds && !variant.guardReadsAddresses)
      break;
  }
  return bytes;
}

void Executable::launch(const lw_arguments &arguments) const {
  Slots slots;
  const Loaded &code = state->prepare(arguments, Binder::Data::Required, slots);
  const size_t chosen = state->choose(slots);
  const VariantPlan &variant = state->variants[chosen];
  checkWorkspace(arguments, slots[variant.workspaceBytes]);

  FaultReport fault{};
  slots[Binder::faultSlot] = reinterpret_cast<intptr_t>(&fault);
  std::array<int64_t, maxWords> words;
  // The first kernel to run must wait for the caller's earlier work, which may write any tensor.
  bool follows = false;
  for (size_t i = 0; i < variant.kernels.size(); ++i) {
    const KernelPlan &kernel = variant.kernels[i];
    kernel.memo->run(slots);
    const int32_t blocks = blocksOf(slots[kernel.grid]);
    if (blocks == 0)
      continue;
    std::ranges::transform(kernel.words, words.begin(), [&](Slot slot) { return slots[slot]; });
    code.kernels[chosen][i]->launch(blocks, {words.data(), kernel.words.size()}, arguments.stream,
                                    follows && kernel.startsEarly);
    if (fault.text[0] != '\0')
      refuse(fault);
    follows = true;
  }
}

} // namespace lanewise
