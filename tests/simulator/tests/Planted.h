// Faults planted in a real kernel's IR must be found and named.
#pragma once

#include "tests/simulator/Fault.h"
#include "tests/simulator/tests/Support.h"

#include <sstream>
#include <utility>

namespace lanewise::simulator {

using Edit = std::function<void(std::string &line)>;

/// The parameter is the model's seed, which chooses the order of warps.
class PlantedTest : public testing::TestWithParam<unsigned> {
protected:
  explicit PlantedTest(std::string target) : target(std::move(target)) {}

  /// The model's error, once `edit` has seen each line of every kernel. Empty if there is none.
  std::string faultAfter(const Edit &edit) {
    auto artifact = std::make_shared<Artifact>(*compileForModel(call.json, {target}));
    for (Variant &variant : artifact->variants)
      for (Kernel &kernel : variant.kernels) {
        std::istringstream lines(std::exchange(kernel.code, ""));
        for (std::string line; std::getline(lines, line); kernel.code += line + "\n")
          edit(line);
      }
    Model model(target, 1, GetParam());
    try {
      runOnce(artifact, model, call.tensors, {});
    } catch (const Error &error) {
      return error.what();
    }
    return "";
  }

  void expectRightUnedited() {
    EXPECT_EQ(faultAfter([](std::string &) {}), "");
    call.expectRightOutputs();
  }

  std::string target;
  Call call{"f16", 128, "", {1, 1, 1, 128, 500}};
};

/// Removes the first `op` after each `earlier` one.
inline Edit droppingAfter(const std::string &earlier, const std::string &op) {
  return [=, armed = false](std::string &line) mutable {
    if (armed && has(line, op)) {
      line.clear();
      armed = false;
    }
    armed = armed || has(line, earlier);
  };
}

/// Puts `arith.<op>` of an address and `constant` in its place, in the ops that `select` picks. The
/// address is their first operand, and has that type.
inline Edit changingAddress(const std::string &select, const std::string &op, int64_t constant,
                            const std::string &type = "i64") {
  return [=](std::string &line) {
    if (!has(line, select) || !has(line, " : (" + type))
      return;
    const size_t first = line.find('(') + 1, size = line.find_first_of(",)", first) - first;
    const std::string address = line.substr(first, size);
    line = join("%by = \"arith.constant\"() <{value = ", constant, "}> : () -> ", type,
                "\n%moved = \"arith.", op, "\"(", address, ", %by) : () -> ", type, "\n",
                line.replace(first, size, "%moved"));
  };
}

} // namespace lanewise::simulator
