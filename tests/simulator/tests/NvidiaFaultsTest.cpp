// Faults planted in an sm_90a kernel.

#include "tests/simulator/tests/Planted.h"

namespace lanewise::simulator {
namespace {

class Planted : public PlantedTest {
protected:
  Planted() : PlantedTest("sm_90a") {}
};

INSTANTIATE_TEST_SUITE_P(EachOrder, Planted, testing::Values(0, 1, 2));

Edit replacing(const std::string &from, const std::string &to) {
  return [=](std::string &line) {
    if (const size_t at = line.find(from); at != std::string::npos)
      line.replace(at, from.size(), to);
  };
}

TEST_P(Planted, Nothing) { expectRightUnedited(); }

TEST_P(Planted, WrongSwizzle) {
  EXPECT_PRED2(has, faultAfter(changingAddress("ptx.wgmma\"", "xori", int64_t{3} << 62)),
               "copied with the 128-byte swizzle, but is read with the 64-byte one");
}

TEST_P(Planted, DroppedWaitForTheMatmul) {
  EXPECT_PRED2(has, faultAfter(replacing("pending = 0", "pending = 1")), "missing wait");
}

TEST_P(Planted, DroppedWaitForACopy) {
  // A wait that only arithmetic parts from a matmul is the wait for that matmul's operand.
  const std::string fault = faultAfter([held = std::string()](std::string &line) mutable {
    const std::string last = std::exchange(held, "");
    if (has(line, "ptx.mbarrier_wait"))
      std::swap(held, line);
    else if (!has(line, "arith."))
      line = (has(line, "ptx.wgmma\"") ? "" : last) + "\n" + line;
    else
      held = last;
  });
  EXPECT_PRED2(has, fault, "while a copy to it is in flight");
}

TEST_P(Planted, DroppedRelease) {
  // The consumers' code lies between their taking registers and the producers' giving them up.
  const std::string fault = faultAfter([drop = droppingAfter("scf.if", "ptx.mbarrier_arrive"),
                                        consuming = false](std::string &line) mutable {
    if (has(line, "ptx.setmaxnreg"))
      consuming = has(line, "raise = true");
    if (consuming)
      drop(line);
  });
  EXPECT_PRED2(has, fault, "deadlock");
  EXPECT_PRED2(has, fault, "(ptx.mbarrier_wait) waiting for phase 0 of the mbarrier");
  EXPECT_PRED2(has, fault, "lacks 8 of 8 arrivals");
}

TEST_P(Planted, StoreOutOfBounds) {
  const std::string fault = faultAfter(changingAddress("ptx.store", "addi", 16));
  EXPECT_PRED2(has, fault, "(ptx.store): out of bounds: writes");
}

TEST_P(Planted, MisalignedStore) {
  EXPECT_PRED2(has, faultAfter(changingAddress("ptx.store", "xori", 2)), "misaligned: writes");
}

} // namespace
} // namespace lanewise::simulator
