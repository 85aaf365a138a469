// The code on a card, and when it may be unloaded.
#pragma once

#include "runtime/Artifact/Sha256.h"
#include "runtime/Devices/Device.h"
#include "runtime/Devices/Gpu/Api.h"

#include <atomic>
#include <map>
#include <mutex>

namespace lanewise::gpu {

class Modules;

/// One kernel's code. It is made and destroyed with its card current.
class Module : public LoadedKernel {
public:
  explicit Module(Modules &owner) : owner(owner) {}
  Module(const Module &) = delete;
  ~Module() override { unload(); }

protected:
  /// Comes before each launch, with the card current.
  void noteLaunch(Handle stream) const;
  void unload();

  Handle handle = nullptr;

private:
  friend Modules;

  /// A stream that has run it, and an event that was queued there after its last launch.
  struct Use {
    uintptr_t stream;
    std::shared_ptr<void> fence;
  };

  Modules &owner;
  mutable std::atomic<bool> captured = false;
  mutable std::atomic<uintptr_t> lastStream = UINTPTR_MAX;
  mutable std::vector<Use> uses; ///< The owner's mutex guards this and the next.
  uint64_t askedFor = 0;
};

/// A card's modules. One that nobody holds is unloaded, unless a graph may have captured it, once
/// its launches are known to be over.
///
/// That must be learnt with no wait for the card, which would break any capture under way, and with
/// no event after each launch, which would slow it. Nor may a stream be touched later, when it may
/// be gone. So a module's first launch on a stream queues an event there for those that are
/// leaving, and a later `get` finds it done.
class Modules {
public:
  /// So many that nobody holds stay all the same, in case they are asked for again.
  static constexpr size_t spare = 256;

  explicit Modules(const Api &api) : api(api) {}

  /// Calls `load` unless the module is there. The card is current, in the relaxed capture mode.
  std::shared_ptr<const Module> get(const Digest &key,
                                    const std::function<std::shared_ptr<Module>()> &load);

private:
  friend Module;
  using ByKey = std::map<Digest, std::shared_ptr<Module>>;

  std::shared_ptr<Module> find(const Digest &key);
  void dismissIdle();
  void unloadFinished();
  void noteStream(const Module &module, Handle stream, uintptr_t identity);
  std::shared_ptr<void> queueEvent(Handle stream);

  const Api &api;
  std::mutex loading; ///< Held for a whole `get`.
  std::mutex mutex;   ///< Guards the rest. A launch may take it, so it is never held for long.
  ByKey staying, leaving;
  uint64_t requests = 0;
};

} // namespace lanewise::gpu
