// Faults planted in a gfx942 kernel.

#include "tests/simulator/tests/Planted.h"

namespace lanewise::simulator {
namespace {

class PlantedGfx942 : public PlantedTest {
protected:
  PlantedGfx942() : PlantedTest("gfx942") {}
};

INSTANTIATE_TEST_SUITE_P(EachOrder, PlantedGfx942, testing::Values(0, 1, 2));

TEST_P(PlantedGfx942, Nothing) { expectRightUnedited(); }

TEST_P(PlantedGfx942, DroppedBarrierAfterACopy) {
  EXPECT_PRED2(has, faultAfter(droppingAfter("amd.store", "amd.barrier")), "missing barrier");
}

TEST_P(PlantedGfx942, LdsOutOfBounds) {
  EXPECT_PRED2(has, faultAfter(changingAddress("amd.load", "addi", 64 * 1024, "i32")),
               "(amd.load): out of bounds: reads shared byte");
}

TEST_P(PlantedGfx942, StoreOutOfBounds) {
  EXPECT_PRED2(has, faultAfter(changingAddress("amd.store", "addi", 16)),
               "(amd.store): out of bounds: writes");
}

TEST_P(PlantedGfx942, MisalignedLdsStore) {
  EXPECT_PRED2(has, faultAfter(changingAddress("amd.store", "xori", 2, "i32")),
               "misaligned: writes");
}

} // namespace
} // namespace lanewise::simulator
