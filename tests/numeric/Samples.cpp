// The specs that `lanewise doctor` checks.
#include "templates/Ops.h"
#include "tests/numeric/Numeric.h"
#include "tools/harness/Operation.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Samples, allDevices());

TEST_P(Samples, OfEachOpMatch) {
  for (const OpForm *op : allOps()) {
    SCOPED_TRACE(op->name);
    const harness::Operation &operation = *harness::findOperation(*op);
    const std::string json =
        R"({"op": ")" + std::string(op->name) + "\", " + operation.sampleKeys() + "}";
    const harness::Sizes sizes{parseSpec(json, "sample").example};
    Shape shape = harness::exampleShape(sizes);
    shape.own = operation.ownShape(sizes, {});
    expectMatch({json, shape});
  }
}

} // namespace
} // namespace lanewise::numeric
