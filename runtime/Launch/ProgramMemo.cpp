#include "runtime/Launch/ProgramMemo.h"

#include <algorithm>

namespace lanewise {
namespace {

std::vector<Slot> addressesIn(const Inputs &inputs) {
  std::vector<Slot> slots;
  for (const auto &[name, slot] : inputs)
    if (name == "workspace" || name == "fault" || name.ends_with(".address"))
      slots.push_back(slot);
  return slots;
}

} // namespace

ProgramMemo::ProgramMemo(Program program, const Inputs &inputs)
    : inputCount(inputs.size()), addresses(addressesIn(inputs)), whole(std::move(program)),
      readsAddresses(whole.readersOf(addresses)), last(whole.slotCount()) {}

void ProgramMemo::run(Slots &slots) const {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock)
    return whole.run(slots);
  for (const Slot address : addresses)
    last[address] = slots[address];
  const auto results = last.begin() + inputCount;
  if (filled && std::equal(last.begin(), results, slots.begin())) {
    std::copy(results, last.end(), slots.begin() + inputCount);
    return readsAddresses.run(slots);
  }
  whole.run(slots);
  std::copy_n(slots.begin(), last.size(), last.begin());
  filled = true;
}

} // namespace lanewise
