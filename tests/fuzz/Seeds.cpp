// `fuzz-seeds NAME CHECKOUT` writes a fuzzer's first inputs into the folder NAME. Binary ones are
// made afresh, so that they follow their formats.
#include "runtime/Artifact/Serialise.h"
#include "runtime/Bundle/Bundle.h"
#include "runtime/Cache/PrivateFiles.h"

#include <fstream>
#include <iostream>
#include <map>

using namespace lanewise;
namespace fs = std::filesystem;

namespace {

using Seeds = std::vector<std::string>;

Artifact artifact() {
  const TensorMap map{DType::F16, "q.address", {"64", "q.size[0]"}, {"q.stride[0]"}, {"64", "1"}};
  const Kernel kernel{.name = "entry",
                      .code = "code",
                      .grid = "ceildiv(q.size[1], cores)",
                      .args = {WordArg{"n.value"}, map}};
  return {"cpu",
          {{{"q", DType::F16, 3, false, false, {}, {{1}, {1, 2}}},
            {"o", DType::I32, 1, true, true, {"q"}, {}, true}},
           {{"n", int64_t{3}}, {"x", 0.25}},
           {{"q", "q.rank < 9", "is wrong"}}},
          {{"prefill", "tiles", "o.given", "0", {kernel}}}};
}

std::string safetensors(const std::string &header, size_t dataBytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + header +
         std::string(dataBytes, 'x');
}

std::map<std::string, Seeds> allSeeds(const fs::path &checkout) {
  Seeds specs;
  for (const auto &file : fs::directory_iterator(checkout / "examples"))
    if (file.path().extension() == ".json")
      specs.push_back(readRegularFile(file.path()));
  const BundleEntry entry{
      {"name"}, {"{}", {{"stages", 2}}, "x86-64"}, std::make_shared<Artifact>(artifact())};
  return {
      {"bundle", {writeBundle({}), writeBundle({entry})}},
      {"entry", {serialise(artifact(), "seed")}},
      {"formula",
       {"ceildiv(q.size[0], 128) * a > b ? min(a, 1) : max(-b, 2)",
        "!(a / b <= a % b) || a - 9223372036854775808 != 0 && b + 1 == 0"}},
      {"mod",
       {"kv <= q and doc[q] == doc[kv] or not (q - kv) % 8 < n",
        "d = abs(q - kv)  # distance\nscore - d * 2 ** -(h + 1) if d >> 2 else bias[q, kv & 63]",
        "30.0 * tanh(score / 3e1) + float(int(gain) // 2 ^ ~b << 1) + min(exp(score), inf)",
        "clamp(softplus(dt), 0.001, gain)", "y * silu(z) * where(d < n, bias[h, d], 1)"}},
      {"safetensors",
       {safetensors(R"({"q":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]},)"
                    R"("n":{"dtype":"I64","shape":[],"data_offsets":[12,20]}})",
                    20),
        safetensors(R"({"__metadata__":{"a":"b"},)"
                    R"("e":{"dtype":"U8","shape":[0,4294967296,2],"data_offsets":[0,0]}})",
                    0)}},
      {"spec", specs}};
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 3) {
    std::cerr << "usage: fuzz-seeds NAME CHECKOUT\n";
    return 2;
  }
  const Seeds seeds = allSeeds(argv[2]).at(argv[1]);
  const fs::path folder = argv[1];
  fs::create_directories(folder);
  for (size_t i = 0; i < seeds.size(); ++i)
    if (!(std::ofstream(folder / std::to_string(i), std::ios::binary) << seeds[i] << std::flush))
      return 1;
  return 0;
}
