#include "runtime/Cache/Cache.h"

#include "runtime/Artifact/Serialise.h"
#include "runtime/Artifact/Sha256.h"
#include "runtime/Cache/PrivateFiles.h"
#include "tests/unit/runtime/CacheFixture.h"

#include <latch>
#include <thread>

namespace lanewise::test {
namespace {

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
  const std::string sound = readRegularFile(entry.path);
  const auto flipped = [&](size_t i) {
    std::string bytes = sound;
    bytes[i] ^= 1;
    return bytes;
  };
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is cut off"},
      {sound.substr(0, sound.size() - 1), "its checksum does not match"},
      {flipped(sound.size() / 2), "its checksum does not match"},
      {flipped(9), "its format is version"},
      {serialise(sample(), "other"), "it holds another kernel"}};
  for (const auto &[bytes, fault] : cases) {
    replacePrivateFile(entry.path, bytes);
    EXPECT_TRUE(Cache::verify(entry).starts_with(fault)) << fault;
    EXPECT_EQ(compilesFor(), 1);
    EXPECT_EQ(readRegularFile(entry.path), sound);
  }
}

TEST_F(CacheTest, KeepsEachCardsAndEachCompilersKernel) {
  for (const int compiles : {1, 0})
    for (const std::string target : {"sm_80", "sm_90a"})
      for (const std::string toolchain : {"old", "new"}) {
        Cache cache(directory);
        const auto build = [&] { return Artifact{target + toolchain}; };
        EXPECT_EQ(cache.get(makeKey("attention", {target}), toolchain, build)->target,
                  target + toolchain);
        EXPECT_EQ(cache.compileCount(), compiles);
      }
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

TEST_F(CacheTest, EvictsTheLeastRecentlyUsed) {
  const auto ask = [&](const char *name, uint64_t maxBytes) {
    Cache(directory, maxBytes).get(makeKey(name, {}), "v1", sample);
    std::string kept;
    for (const CacheEntry &entry : Cache(directory).list()) {
      kept += entry.name[0];
      fs::last_write_time(entry.path, fs::last_write_time(entry.path) - std::chrono::minutes(1));
    }
    return kept;
  };
  ASSERT_EQ(ask("a", 1 << 20), "a");
  const uint64_t each = Cache(directory).list().at(0).bytes;
  EXPECT_EQ(ask("b", 3 * each), "ab");
  EXPECT_EQ(ask("c", 3 * each), "abc");
  EXPECT_EQ(ask("a", 3 * each), "abc");
  EXPECT_EQ(ask("d", 3 * each), "acd");
  EXPECT_EQ(ask("e", 3 * each - 1), "de");
  EXPECT_EQ(ask("f", each - 1), "de") << "an entry that cannot fit must not push out the rest";
}

TEST_F(CacheTest, ListsAFullDirectorySeldomAndKeepsItsLimit) {
  const auto store = [&](int number, uint64_t maxBytes) {
    Cache(directory, maxBytes).get(makeKey("k", {std::to_string(number)}), "v1", sample);
  };
  store(0, 1 << 20);
  const CacheEntry first = Cache(directory).list().at(0);
  const fs::path stale = first.path.string() + ".lock"; // Each listing sweeps it away.
  constexpr int room = 160;
  int listings = 0;
  for (int i = 1; i < room + 50; ++i) {
    if (i >= room && !fs::exists(stale)) {
      replacePrivateFile(stale, "");
      fs::last_write_time(stale, fs::last_write_time(stale) - std::chrono::hours(2));
    }
    store(i, room * first.bytes);
    if (i < room)
      continue;
    listings += fs::exists(stale) ? 0 : 1;
    const auto count = std::ssize(Cache(directory).list());
    ASSERT_TRUE(count <= room && count >= room * 9 / 10) << count;
  }
  EXPECT_EQ(listings, 5);
  EXPECT_FALSE(fs::exists(first.path));

  store(-1, 100 * first.bytes);
  EXPECT_LE(Cache(directory).list().size(), 100U) << "a lower limit applies at once";
  replacePrivateFile(directory / "entries.lwsize", "0\nrubbish");
  store(-2, 80 * first.bytes);
  EXPECT_LE(Cache(directory).list().size(), 80U);
  Cache(directory).clear();
  EXPECT_EQ(fileCount(), 0);
}

TEST(CacheInMemory, KeepsThoseLastAskedFor) {
  Cache cache("");
  const std::weak_ptr<const Artifact> used = cache.get("used", "v1", sample);
  const std::weak_ptr<const Artifact> unused = cache.get("unused", "v1", sample);
  for (size_t i = 1; i < Cache::maxInMemory; ++i) {
    EXPECT_FALSE(unused.expired());
    cache.get("used", "v1", sample);
    cache.get(std::to_string(i), "v1", sample);
  }
  EXPECT_TRUE(unused.expired());
  EXPECT_FALSE(used.expired());
}

TEST_F(CacheTest, EvictsStaleLeftoversButNoFileOfTheUsers) {
  ASSERT_EQ(compilesFor(), 1);
  const CacheEntry entry = Cache(directory).list().at(0);
  const auto plant = [&](const std::string &suffix, int hoursOld) {
    fs::path path = entry.path.string() + suffix;
    replacePrivateFile(path, "some bytes");
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(hoursOld));
    return path;
  };
  const std::array stale{plant(".lock", 2), plant(".tmp-a1B2c3", 2), plant("", 2)};
  const std::array kept{plant(".tmp-d4E5f6", 0), plant(".backup", 2), plant(".mine.lwk", 2)};
  Cache(directory, entry.bytes).get(key, "v2", sample);
  for (const fs::path &path : stale)
    EXPECT_FALSE(fs::exists(path)) << path;
  for (const fs::path &path : kept)
    EXPECT_TRUE(fs::exists(path)) << path;
  EXPECT_EQ(compilesFor("v2"), 0);
}

TEST(CacheLimit, FollowsTheEnvironment) {
  setenv("LANEWISE_CACHE_MAX_MB", "5000", 1);
  EXPECT_EQ(Cache::defaultMaxBytes(), 5'000'000'000U);
  for (const char *bad : {"-1", "2G", "1.5", " 1", "99999999999999"}) {
    setenv("LANEWISE_CACHE_MAX_MB", bad, 1);
    EXPECT_TRUE(fails([] { Cache::defaultMaxBytes(); }, "whole number of megabytes")) << bad;
  }
  unsetenv("LANEWISE_CACHE_MAX_MB");
  EXPECT_EQ(Cache::defaultMaxBytes(), 1'000'000'000U);
}

TEST_F(CacheTest, ClearsOnlyItsOwnFiles) {
  Cache cache(directory);
  EXPECT_TRUE(cache.list().empty());
  EXPECT_TRUE(Cache("").clear().empty());
  cache.get(key, "v1", sample);
  replacePrivateFile(cache.list().at(0).path.string() + ".tmp-a1B2c3", "half");
  replacePrivateFile(cache.list().at(0).path.string() + ".lock", "");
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
