#include "runtime/Error.h"
#include "tests/support/Poison.h"
#include "tools/harness/Random.h"
#include "tools/harness/Safetensors.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace lanewise::harness {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
protected:
  void SetUp() override {
    folder = testing::TempDir() + "lanewise-XXXXXX";
    ASSERT_TRUE(mkdtemp(folder.data()));
    path = folder + "/file";
  }
  void TearDown() override { fs::remove_all(folder); }

  /// The reader's error for a file of these bytes, or "".
  std::string faultOf(const std::string &bytes) const {
    std::ofstream(path, std::ios::binary) << bytes;
    try {
      SafetensorsReader reader(path);
    } catch (const Error &error) {
      EXPECT_EQ(error.kind, Error::Kind::BadInput);
      return std::string(error.what()).substr(path.size() + 2);
    }
    return "";
  }

  std::string folder, path;
};

std::string fileOf(const std::string &header, size_t dataBytes) {
  uint64_t length = header.size();
  return std::string(reinterpret_cast<char *>(&length), 8) + header + std::string(dataBytes, 'x');
}

std::string entry(const std::string &name, const std::string &shape, const std::string &offsets,
                  const std::string &dtype = "I16") {
  return '"' + name + R"(": {"dtype": ")" + dtype + R"(", "shape": )" + shape +
         R"(, "data_offsets": )" + offsets + "}";
}

TEST_F(Files, SafetensorsRoundTripAndEveryCutIsCaught) {
  Tensors tensors = {{"a", {DType::Bool, {3}}},
                     {"b", {DType::BF16, {2, 3}}},
                     {"empty", {DType::F32, {4, 0}}},
                     {"scalar", {DType::I64, {}}}};
  for (const auto &[name, tensor] : tensors)
    fillAux(tensor, 0, name);
  OutputFile file(path);
  writeSafetensors(file, tensors);
  SafetensorsReader reader(path);
  ASSERT_EQ(reader.entries().size(), tensors.size());
  for (const auto &[name, tensor] : tensors) {
    HostTensor read = reader.read(name);
    EXPECT_EQ(read.dtype, tensor.dtype);
    EXPECT_EQ(read.shape, tensor.shape);
    EXPECT_TRUE(std::ranges::equal(read.memory(), tensor.memory())) << name;
  }
  std::string bytes = readFile(path, 1000);
  for (size_t length = 0; length < bytes.size(); ++length)
    EXPECT_TRUE(faultOf(bytes.substr(0, length)).starts_with("cut off")) << length;
}

TEST_F(Files, SafetensorsFaultsAreNamed) {
  const std::string a = entry("a", "[2]", "[0, 4]");
  const std::tuple<std::string, size_t, std::string> cases[] = {
      {a + "," + entry("b", "[2]", "[2, 6]"), 6, "tensors 'a' and 'b' overlap"},
      {a + "," + entry("b", "[2]", "[6, 10]"), 10, "2 bytes before tensor 'b' belong to no tensor"},
      {a, 5, "the last 1 bytes belong to no tensor"},
      {a + "," + a, 4, "the header names 'a' twice"},
      {entry("a", "[3]", "[0, 4]"), 4, "tensor 'a' has 4 bytes, but I16 of shape [3] needs 6"},
      {entry("a", "[-2]", "[0, 4]"), 4, "tensor 'a' needs a shape"},
      {entry("a", "[4294967296, 4294967296]", "[0, 0]"), 0, "tensor 'a' has the impossible shape"},
      {entry("a", "[2]", "[4, 0]"), 4, "tensor 'a' needs data_offsets"},
      {entry("a\\n", "[2]", "[0, 4]", "half"), 4, "tensor 'a\\n' has the unknown dtype 'half'"},
      {R"("a": 1)", 0, "tensor 'a' has no dtype"},
      {R"("a": )" + std::string(100000, '['), 0, "the header is nested too deeply"},
      {"oops", 0, "not a safetensors file"}};
  for (const auto &[members, dataBytes, cause] : cases)
    EXPECT_EQ(faultOf(fileOf("{" + members + "}", dataBytes)).substr(0, cause.size()), cause);
  EXPECT_EQ(faultOf(fileOf(R"({"__metadata__": {"format": "pt"},)" + a + "}  ", 4)), "");
}

TEST_F(Files, OutputAppearsWholeOrNotAtAll) {
  std::ofstream(path) << "old";
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("file", folder + "/link");
  OutputFile(path).write("abandoned");
  EXPECT_EQ(readFile(path, 100), "old");
  OutputFile file(folder + "/link");
  file.write("new");
  EXPECT_EQ(readFile(path, 100), "old");
  file.commit();
  EXPECT_EQ(readFile(path, 100), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
}

TEST(HostTensor, FindsAWriteBesideItsElements) {
  HostTensor tensor(DType::F16, {2, 3}, {8, 1}, 5);
  fillNormal(tensor, 0, "t");
  EXPECT_FALSE(firstStrayByte(tensor));
  tensor.set({1, 3}, 0);
  EXPECT_EQ(firstStrayByte(tensor), 22);
  tensor.set({0, -1}, 0);
  EXPECT_EQ(firstStrayByte(tensor), -2);
}

} // namespace
} // namespace lanewise::harness
