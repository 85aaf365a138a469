#pragma once

#include "templates/Kit/Planning/Work.h"

namespace lanewise {

/// Takes each piece of another order once for each slice of the columns.
class SlicedOrder final : public WorkOrder {
public:
  SlicedOrder(const WorkOrder &whole, int slices) : whole(whole), slices(slices) {}

  Formula grid() const override { return whole.grid(); }

  void forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const override {
    whole.forEach(k, [&](Work work) {
      k.forRange(k.i32(0), slices, 1, [&](const Val &slice) {
        work.slice = slice;
        body(work);
      });
    });
  }

  int words() const override { return whole.words() + 1; }

  Vals pack(const Work &work) const override {
    Vals message = whole.pack(work);
    message.push_back(work.slice);
    return message;
  }

  Work unpack(KernelBuilder &k, const Vals &message) const override {
    Work work = whole.unpack(k, Vals(llvm::ArrayRef(message).take_front(whole.words())));
    work.slice = message[whole.words()];
    return work;
  }

  void atStrip(KernelBuilder &k, const Val &strip,
               llvm::function_ref<void(const Work &)> body) const override {
    whole.atStrip(k, strip, body);
  }

private:
  const WorkOrder &whole;
  int slices;
};

} // namespace lanewise
