// The cache in directories that are full, read-only, missing or open to others.
#include "runtime/Cache/PrivateFiles.h"
#include "tests/unit/runtime/CacheFixture.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

namespace {

enum class Fault { None, DiskFull, Killed };
Fault fault = Fault::None;

} // namespace

/// Stands in for the C library's, to strike between an entry's first byte and its rename.
extern "C" int fsync(int fd) {
  if (fault == Fault::Killed && ftruncate(fd, 100) == 0)
    raise(SIGKILL);
  if (fault == Fault::None)
    return static_cast<int>(syscall(SYS_fsync, fd));
  errno = ENOSPC;
  return -1;
}

namespace lanewise::test {
namespace {

constexpr uid_t nobody = 65534;

bool giveAway(const fs::path &path) {
  return geteuid() == 0 && lchown(path.c_str(), nobody, nobody) == 0;
}

TEST_F(CacheTest, SurvivesAKillInMidWrite) {
  Child writer([&] {
    fault = Fault::Killed;
    Cache(directory).get(key, "v1", sample);
  });
  ASSERT_EQ(writer.wait(), SIGKILL);
  EXPECT_EQ(fileCount(), 2) << "the lock and the half-written entry";
  EXPECT_TRUE(Cache(directory).list().empty());
  EXPECT_EQ(compilesFor(), 1);
  EXPECT_EQ(compilesFor(), 0);
  Cache(directory).clear();
  EXPECT_EQ(fileCount(), 0);
}

TEST_F(CacheTest, WorksFromMemoryOnAFullDisk) {
  fault = Fault::DiskFull;
  expectMemoryOnly(directory, "No space left on device");
  fault = Fault::None;
  EXPECT_EQ(fileCount(), 0);
}

TEST_F(CacheTest, WorksFromMemoryUnderALimitOnFileSize) {
  Child limited([&] {
    const rlimit limit{100, 100};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    expectMemoryOnly(directory, "File too large");
  });
  EXPECT_EQ(limited.wait(), 0);
  EXPECT_EQ(fileCount(), 0);
}

TEST_F(CacheTest, StillReadsAReadOnlyDirectory) {
  // Root may write anywhere.
  if (geteuid() == 0 && !giveAway(top))
    GTEST_SKIP() << "root cannot become another user here";
  Child reader([&] {
    ASSERT_TRUE(geteuid() != 0 || setuid(nobody) == 0);
    ASSERT_EQ(compilesFor("stored"), 1);
    chmod(directory.c_str(), 0500);
    EXPECT_EQ(compilesFor("stored"), 0);
    expectMemoryOnly(directory, "Permission denied");
    expectMemoryOnly(directory / "missing", "Permission denied");
    chmod(directory.c_str(), 0700);
  });
  EXPECT_EQ(reader.wait(), 0);
}

TEST_F(CacheTest, WorksFromMemoryWhereNoDirectoryCanBeMade) {
  replacePrivateFile(top / "file", "");
  fs::create_symlink(top / "gone", top / "link");
  expectMemoryOnly(top / "file", "Not a directory");
  expectMemoryOnly(top / "file" / "below", "Not a directory");
  expectMemoryOnly(top / "link", "No such file");
}

TEST_F(CacheTest, RemakesADirectoryThatGoesDuringACompile) {
  Cache(directory).get(key, "v1", [&] {
    fs::remove_all(directory);
    return sample();
  });
  EXPECT_EQ(compilesFor(), 0);
}

TEST_F(CacheTest, LoadsNothingFromWhereOthersCanWrite) {
  ASSERT_EQ(compilesFor(), 1);
  const fs::path parent = directory.parent_path();
  fs::create_symlink(directory, top / "link");
  const std::pair<fs::path, mode_t> cases[] = {
      {directory, 0707}, {directory, 0770}, {directory, 01777}, {parent, 0707}, {parent, 0770}};
  for (const auto &[path, mode] : cases) {
    chmod(path.c_str(), mode);
    expectMemoryOnly(directory, "can write to " + path.string() + ";");
    chmod(path.c_str(), 0755);
  }
  chmod(parent.c_str(), 0777);
  expectMemoryOnly(top / "link", "any user can write to " + parent.string());
  EXPECT_EQ(fileCount(), 1);
  chmod(parent.c_str(), 01777);
  EXPECT_EQ(compilesFor(), 0);
  directory = top / "link" / ".." / "cache" / "";
  EXPECT_EQ(compilesFor(), 0);
}

TEST_F(CacheTest, ReplacesAnEntryThatOthersCanWrite) {
  ASSERT_EQ(compilesFor(), 1);
  const CacheEntry entry = Cache(directory).list().at(0);
  for (const mode_t mode : {0620, 0602}) {
    chmod(entry.path.c_str(), mode);
    EXPECT_TRUE(Cache::verify(entry).ends_with("can write to " + entry.path.string()));
    EXPECT_EQ(compilesFor(), 1);
  }
  fs::rename(entry.path, top / "elsewhere");
  fs::create_symlink(top / "elsewhere", entry.path);
  EXPECT_EQ(compilesFor(), 1);
  EXPECT_EQ(compilesFor(), 0);
}

TEST_F(CacheTest, LoadsNothingThatAnotherUserOwns) {
  ASSERT_EQ(compilesFor(), 1);
  if (!giveAway(Cache(directory).list().at(0).path))
    GTEST_SKIP() << "only root can give a file to another user";
  EXPECT_EQ(compilesFor(), 1);
  fs::create_symlink(directory, top / "link");
  for (const fs::path &path : {directory, directory.parent_path(), top / "link"}) {
    ASSERT_TRUE(giveAway(path));
    expectMemoryOnly(top / "link", "another user owns " + path.string() + ";");
  }
}

} // namespace
} // namespace lanewise::test
