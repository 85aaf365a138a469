// Faults planted in a real kernel's IR must be found and named.

#include "runtime/Error.h"
#include "tests/simulator/tests/Support.h"
#include "tools/reference/Check.h"

#include <sstream>
#include <utility>

namespace lanewise::simulator {
namespace {

using Edit = std::function<void(std::string &line)>;

bool has(const std::string &text, const std::string &part) {
  return text.find(part) != std::string::npos;
}

class Planted : public testing::TestWithParam<unsigned> {
protected:
  /// The model's error, once `edit` has seen each line of every kernel. Empty if there is none.
  std::string faultAfter(const Edit &edit) {
    auto artifact = std::make_shared<Artifact>(*compileForModel(call.json, {"sm_90a"}));
    for (Variant &variant : artifact->variants)
      for (Kernel &kernel : variant.kernels) {
        std::istringstream lines(std::exchange(kernel.code, ""));
        for (std::string line; std::getline(lines, line); kernel.code += line + "\n")
          edit(line);
      }
    Model model("sm_90a", 1, GetParam());
    try {
      runOnce(artifact, model, call.tensors, {});
    } catch (const Error &error) {
      return error.what();
    }
    return "";
  }

  Call call{"f16", 128, "", {1, 1, 1, 128, 500}};
};

INSTANTIATE_TEST_SUITE_P(EachOrder, Planted, testing::Values(0, 1, 2));

Edit replacing(const std::string &from, const std::string &to) {
  return [=](std::string &line) {
    if (const size_t at = line.find(from); at != std::string::npos)
      line.replace(at, from.size(), to);
  };
}

/// Removes the first `op` after each `earlier` one.
Edit droppingAfter(const std::string &earlier, const std::string &op) {
  return [=, armed = false](std::string &line) mutable {
    if (armed && has(line, op)) {
      line.clear();
      armed = false;
    }
    armed = armed || has(line, earlier);
  };
}

/// Puts `arith.<op>` of an i64 operand and `constant` in its place, in the ops that `select` picks.
Edit changingAddress(const std::string &select, const std::string &op, int64_t constant) {
  return [=](std::string &line) {
    if (!has(line, select) || !has(line, " : (i64"))
      return;
    const size_t first = line.find('(') + 1, size = line.find_first_of(",)", first) - first;
    const std::string address = line.substr(first, size);
    line = "%by = \"arith.constant\"() <{value = " + std::to_string(constant) +
           " : i64}> : () -> i64\n%moved = \"arith." + op + "\"(" + address +
           ", %by) : (i64, i64) -> i64\n" + line.replace(first, size, "%moved");
  };
}

TEST_P(Planted, Nothing) {
  EXPECT_EQ(faultAfter([](std::string &) {}), "");
  EXPECT_EQ(reference::check({call.spec, harness::viewsOf(call.tensors), {}}).mismatches,
            std::vector<std::string>());
}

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
  // Consumers that are ahead release a stage before its copy is issued, and its phases slip.
  const bool consumersLead = GetParam() == 0;
  EXPECT_PRED2(has, fault, consumersLead ? "deadlock" : "while a copy to it is in flight");
}

TEST_P(Planted, DroppedRelease) {
  const std::string fault = faultAfter(droppingAfter("scf.if", "ptx.mbarrier_arrive"));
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
