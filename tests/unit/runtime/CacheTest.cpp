#include "runtime/Cache.h"

#include "runtime/PrivateFiles.h"
#include "runtime/Serialise.h"
#include "runtime/Sha256.h"
#include "tests/unit/runtime/Support.h"

#include <latch>
#include <thread>

namespace lanewise::test {
namespace {

namespace fs = std::filesystem;

Artifact sample() {
  const TensorMap map{DType::F16, "q.address", {"64", "2"}, {"128"}, {"64", "1"}};
  const Kernel kernel{"entry",
                      CodeFormat::Ptx,
                      std::string("a\0b", 3),
                      "7",
                      384,
                      9,
                      {WordArg{"1"}, map},
                      168,
                      4,
                      false,
                      true,
                      "text"};
  return {"sm_90a",
          {{{"q", DType::BF16, 4, true, true, {"p"}, {{1}, {1, 2}}, true}},
           {{"n", int64_t{-3}}, {"x", 0.25}},
           {{"q", "1", "is wrong"}}},
          {{"prefill", "128x128", "2", "3", {kernel}}}};
}

TEST(Sha256, MatchesKnownDigests) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
      {std::string(0, '\xff'), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
      {std::string(55, '\xff'), "aadaed00a3c5fbb8072ae7f1984ba8199fbe5272de427d11eaf31583af37db51"},
      {std::string(56, '\xff'), "528ff50ab05e77bbbd224a9ec86165dbb6824a9a9efb544be0a1d57d5b416457"},
      {std::string(64, '\xff'), "8667e718294e9e0df1d30600ba3eeb201f764aad2dad72748643e4a285e1d1f7"},
      {std::string(1000, '\xff'),
       "b4f73dff046400b76728ab32619e3d89e00132653725f660c62ab9fca975b372"}};
  for (const auto &[text, digest] : cases)
    EXPECT_EQ(toHex(sha256(text)), digest) << text.size();
}

TEST(Serialise, KeepsEveryField) {
  const Artifact artifact = deserialise(serialise(sample(), "label"), "label");
  const auto &[tensors, scalars, checks] = artifact.signature;
  const TensorParam &q = tensors.at(0);
  const Variant &variant = artifact.variants.at(0);
  const Kernel &kernel = variant.kernels.at(0);
  const auto &map = std::get<TensorMap>(kernel.args.at(1));
  using std::tuple;
  EXPECT_EQ(artifact.target, "sm_90a");
  EXPECT_EQ(tuple(q.name, q.dtype, q.rank, q.optional, q.written, q.inPlaceOf.at(0)),
            tuple("q", DType::BF16, 4, true, true, "p"));
  EXPECT_EQ(tuple(q.lackedAxes.at(1), q.mayBeI64), tuple(std::vector{1, 2}, true));
  EXPECT_EQ(tuple(scalars.at(0).name, scalars.at(0).fallback, scalars.at(1).fallback),
            tuple("n", Number(int64_t{-3}), Number(0.25)));
  EXPECT_EQ(tuple(checks.at(0).subject, checks.at(0).holds, checks.at(0).message),
            tuple("q", "1", "is wrong"));
  EXPECT_EQ(tuple(variant.name, variant.schedule, variant.guard, variant.workspaceBytes),
            tuple("prefill", "128x128", "2", "3"));
  EXPECT_EQ(tuple(kernel.name, kernel.format, kernel.code, kernel.grid),
            tuple("entry", CodeFormat::Ptx, std::string("a\0b", 3), "7"));
  EXPECT_EQ(tuple(kernel.threads, kernel.sharedBytes, kernel.registers, kernel.spillBytes),
            tuple(384, 9, 168, 4));
  EXPECT_EQ(tuple(kernel.startsEarly, kernel.ptx), tuple(true, "text"));
  EXPECT_EQ(std::get<WordArg>(kernel.args.at(0)).value, "1");
  EXPECT_EQ(tuple(map.dtype, map.address, map.sizes.at(1), map.byteStrides.at(0), map.box.at(1)),
            tuple(DType::F16, "q.address", "2", "128", "1"));
}

TEST(Serialise, NoticesAnyDamage) {
  const std::string bytes = serialise(sample(), "label");
  EXPECT_TRUE(fails([&] { deserialise(bytes, "other"); }, "holds another kernel"));
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string altered = bytes;
    altered[i] ^= 1;
    EXPECT_TRUE(fails([&] { deserialise(altered, "label"); }, "it"));
    EXPECT_TRUE(fails([&] { deserialise(bytes.substr(0, i), "label"); }, "it"));
  }
}

TEST(Key, IsSafeAndUnambiguous) {
  EXPECT_TRUE(makeKey("../a b-sm_90a", {"x"}).starts_with("___a_b-sm_90a-"));
  EXPECT_NE(makeKey("p", {"ab", "c"}), makeKey("p", {"a", "bc"}));
}

class CacheTest : public testing::Test {
protected:
  CacheTest() {
    std::string pattern = testing::TempDir() + "lanewise-XXXXXX";
    top = mkdtemp(pattern.data());
    directory = top / "nested" / "cache";
  }
  ~CacheTest() override { fs::remove_all(top); }

  /// The compiles that a new process would make.
  [[nodiscard]] int64_t compilesFor(const std::string &toolchain = "v1") const {
    Cache cache(directory);
    EXPECT_EQ(cache.get(key, toolchain, sample)->target, "sm_90a");
    return cache.compileCount();
  }

  const std::string key = makeKey("attention", {"spec"});
  fs::path top, directory;
};

TEST_F(CacheTest, HitsOnDiskForTheSameToolchain) {
  EXPECT_EQ(compilesFor(), 1);
  EXPECT_EQ(compilesFor(), 0);
  EXPECT_EQ(compilesFor("v2"), 1);
  EXPECT_EQ(compilesFor(), 0);
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(Cache(directory).list().at(0).path).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(CacheTest, RebuildsADamagedEntry) {
  ASSERT_EQ(compilesFor(), 1);
  const CacheEntry entry = Cache(directory).list().at(0);
  fs::resize_file(entry.path, entry.bytes - 1);
  EXPECT_EQ(Cache::verify(entry), "its checksum does not match");
  EXPECT_EQ(compilesFor(), 1);
  EXPECT_EQ(Cache::verify(entry), "");
}

TEST_F(CacheTest, KeepsNothingOfAFailedCompile) {
  Cache cache(directory);
  const auto broken = []() -> Artifact { throw Error(Error::Kind::Internal, "ptxas failed"); };
  EXPECT_TRUE(fails([&] { cache.get(key, "v1", broken); }, "ptxas", Error::Kind::Internal));
  EXPECT_TRUE(fs::is_empty(directory));
  EXPECT_EQ(cache.get(key, "v1", sample)->target, "sm_90a");
}

TEST_F(CacheTest, CompilesOnceForManyThreads) {
  Cache cache(directory);
  std::latch started(16);
  const auto slow = [&] {
    started.wait();
    return sample();
  };
  std::vector<std::jthread> threads(16);
  for (std::jthread &thread : threads)
    thread = std::jthread([&] {
      started.count_down();
      EXPECT_EQ(cache.get(key, "v1", slow)->target, "sm_90a");
    });
  threads.clear();
  EXPECT_EQ(cache.compileCount(), 1);
}

TEST_F(CacheTest, WarnsOnceAndWorksFromMemory) {
  replacePrivateFile(top / "file", "");
  fs::create_directory(top / "open");
  fs::permissions(top / "open", fs::perms::all);
  for (const fs::path &unusable : {top / "file", top / "file" / "below", top / "open"}) {
    Cache cache(unusable);
    testing::internal::CaptureStderr();
    const Cache::Entry first = cache.get(key, "v1", sample);
    cache.get(key, "v2", sample);
    EXPECT_EQ(cache.get(key, "v1", sample), first);
    const std::string warnings = testing::internal::GetCapturedStderr();
    EXPECT_EQ(std::ranges::count(warnings, '\n'), 1) << warnings;
    EXPECT_NE(warnings.find(unusable.string()), std::string::npos) << warnings;
  }
  EXPECT_TRUE(fs::is_empty(top / "open"));
}

TEST_F(CacheTest, ClearsOnlyItsOwnFiles) {
  Cache cache(directory);
  EXPECT_TRUE(cache.list().empty());
  EXPECT_TRUE(Cache("").clear().empty());
  cache.get(key, "v1", sample);
  replacePrivateFile(cache.list().at(0).path.string() + ".a1B2c3", "half");
  replacePrivateFile(directory / "notes.lwk", "mine");
  EXPECT_EQ(cache.clear().size(), 1U);
  EXPECT_EQ(std::distance(fs::directory_iterator(directory), {}), 1);
  EXPECT_EQ(readRegularFile(directory / "notes.lwk"), "mine");
}

TEST(CacheDirectory, FollowsTheEnvironment) {
  setenv("HOME", "/home/user", 1);
  setenv("XDG_CACHE_HOME", "/xdg", 1);
  setenv("LANEWISE_CACHE_DIR", "/chosen", 1);
  EXPECT_EQ(Cache::defaultDirectory(), "/chosen");
  unsetenv("LANEWISE_CACHE_DIR");
  EXPECT_EQ(Cache::defaultDirectory(), "/xdg/lanewise");
  unsetenv("XDG_CACHE_HOME");
  EXPECT_EQ(Cache::defaultDirectory(), "/home/user/.cache/lanewise");
}

} // namespace
} // namespace lanewise::test
