// Turns a launch's arguments into the inputs of formulas, and refuses those that do not fit.
#pragma once

#include "lanewise/lanewise.h"
#include "runtime/Launch/ProgramMemo.h"

#include <array>
#include <optional>
#include <vector>

namespace lanewise {

class Binder {
public:
  /// The inputs that describe the launch, not an argument. `bind` leaves `coresSlot` alone, and
  /// gives no address for a fault.
  static constexpr Slot coresSlot = 0, workspaceSlot = 1, faultSlot = 2;
  /// The most tensors, and the most scalars, in a signature.
  static constexpr size_t maxParams = 128;

  /// By position in the signature; null where left out.
  using Tensors = std::array<const DLTensor *, maxParams>;

  enum class Data { Required, MayBeNull };

  /// `signature` must outlive this. `home` is the device that the kernel was compiled for.
  Binder(const Signature &signature, DLDevice home);
  Binder(const Binder &) = delete;

  [[nodiscard]] const Inputs &inputs() const { return names; }

  /// Fills `tensors` and the inputs in `slots`, and returns the device that the tensors share. An
  /// empty tensor gets address 0 and dense strides, since its own mean nothing.
  DLDevice bind(const lw_arguments &arguments, Data data, Tensors &tensors, Slots &slots) const;

  /// Applies the signature's checks, then refuses a written tensor that overlaps, unless it is
  /// exactly an input that it may replace.
  void check(const Tensors &tensors, Slots &slots) const;

private:
  Slot declare(const std::string &name);
  void match(const lw_arguments &arguments, Tensors &tensors) const;
  [[nodiscard]] DLDevice commonDevice(const Tensors &tensors) const;
  void bindScalars(const lw_arguments &arguments, Slots &slots) const;
  [[noreturn]] void refuse(const Check &failed, const Tensors &tensors, const Slots &slots) const;
  void checkOverlap(const Tensors &tensors, const Slots &slots) const;

  const Signature &signature;
  DLDevice home;
  Inputs names;
  std::vector<Slot> tensorSlots, scalarSlots, checkSlots;
  std::optional<ProgramMemo> checks;
};

} // namespace lanewise
