#include "runtime/Devices/Gpu/Modules.h"

#include <algorithm>
#include <utility>

namespace lanewise::gpu {
namespace {

/// Room for these is made beforehand, so that a launch seldom allocates.
constexpr size_t usualStreams = 4;

uintptr_t identityOf(Handle stream) {
  const auto number = reinterpret_cast<uintptr_t>(stream);
  thread_local const char here = 0;
  return number == streamPerThread ? reinterpret_cast<uintptr_t>(&here) : number;
}

} // namespace

void Module::noteLaunch(Handle stream) const {
  if (captured.load(std::memory_order_relaxed))
    return;
  // The null stream cannot be captured.
  if (int status = notCapturing;
      stream && owner.api.captureStatus.succeeds(stream, &status) && status != notCapturing)
    captured = true;
  else if (const uintptr_t identity = identityOf(stream);
           lastStream.load(std::memory_order_relaxed) != identity)
    owner.noteStream(*this, stream, identity);
}

void Module::unload() {
  if (handle)
    owner.api.unloadModule.attempt(std::exchange(handle, nullptr));
}

std::shared_ptr<const Module> Modules::get(const Digest &key,
                                           const std::function<std::shared_ptr<Module>()> &load) {
  const std::scoped_lock myTurn(loading);
  if (std::shared_ptr<Module> known = find(key))
    return known;
  dismissIdle();
  unloadFinished();
  std::shared_ptr<Module> module = load();
  module->uses.reserve(usualStreams);
  const std::scoped_lock lock(mutex);
  module->askedFor = ++requests;
  return staying[key] = std::move(module);
}

std::shared_ptr<Module> Modules::find(const Digest &key) {
  const std::scoped_lock lock(mutex);
  staying.insert(leaving.extract(key));
  const auto found = staying.find(key);
  if (found == staying.end())
    return nullptr;
  found->second->askedFor = ++requests;
  for (Module::Use &use : found->second->uses)
    use.fence.reset();
  return found->second;
}

void Modules::dismissIdle() {
  const std::scoped_lock lock(mutex);
  std::vector<ByKey::iterator> idle;
  for (auto each = staying.begin(); each != staying.end(); ++each)
    if (each->second.use_count() == 1 && !each->second->captured)
      idle.push_back(each);
  if (idle.size() <= spare)
    return;
  std::ranges::sort(idle, std::greater(), [](auto each) { return each->second->askedFor; });
  for (const auto each : std::span(idle).subspan(spare))
    leaving.insert(staying.extract(each));
}

void Modules::unloadFinished() {
  const auto isOver = [&](const Module::Use &use) {
    return use.fence && api.queryEvent.succeeds(use.fence.get());
  };
  ByKey finished; // The driver may take long over these, so they go after the lock.
  const std::scoped_lock lock(mutex);
  for (auto next = leaving.begin(); next != leaving.end();)
    if (const auto each = next++; std::ranges::all_of(each->second->uses, isOver))
      finished.insert(leaving.extract(each));
}

void Modules::noteStream(const Module &module, Handle stream, uintptr_t identity) {
  const std::scoped_lock lock(mutex);
  if (std::ranges::find(module.uses, identity, &Module::Use::stream) == module.uses.end()) {
    module.uses.push_back({identity});
    std::shared_ptr<void> fence;
    for (const auto &[key, other] : leaving)
      for (Module::Use &use : other->uses)
        if (use.stream == identity && !use.fence)
          use.fence = fence ? fence : fence = queueEvent(stream);
  }
  module.lastStream = identity;
}

/// Null on failure, which the launch that follows will meet too.
std::shared_ptr<void> Modules::queueEvent(Handle stream) {
  Handle created = nullptr;
  if (!api.createEvent.succeeds(&created, eventWithoutTiming))
    return nullptr;
  std::shared_ptr<void> event(created, [this](Handle dead) { api.destroyEvent.attempt(dead); });
  return api.recordEvent.succeeds(created, stream) ? event : nullptr;
}

} // namespace lanewise::gpu
