#pragma once

#include "runtime/Cache/Cache.h"
#include "tests/unit/runtime/Support.h"

#include <csignal>
#include <sys/wait.h>
#include <unistd.h>

namespace lanewise::test {

namespace fs = std::filesystem;

inline Artifact sample() {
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

  [[nodiscard]] int64_t fileCount() const {
    return std::distance(fs::directory_iterator(directory), {});
  }

  /// Expects a cache in `unusable` to give one warning, with `cause`, and to work from memory.
  void expectMemoryOnly(const fs::path &unusable, const std::string &cause) const {
    Cache cache(unusable);
    // A pipe, since a limit on the size of files would apply to a captured file.
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const int saved = dup(STDERR_FILENO);
    dup2(ends[1], STDERR_FILENO);
    const Cache::Entry first = cache.get(key, "v1", sample);
    cache.get(key, "v2", sample);
    EXPECT_EQ(cache.get(key, "v1", sample), first);
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(ends[1]);
    std::string warnings(4096, '\0');
    warnings.resize(std::max<ssize_t>(read(ends[0], warnings.data(), warnings.size()), 0));
    close(ends[0]);
    EXPECT_EQ(cache.compileCount(), 2);
    EXPECT_EQ(std::ranges::count(warnings, '\n'), 1) << warnings;
    EXPECT_NE(warnings.find(unusable.string()), std::string::npos) << warnings;
    EXPECT_NE(warnings.find(cause), std::string::npos) << warnings;
  }

  const std::string key = makeKey("attention", {"spec"});
  fs::path top, directory;
};

/// A forked process that runs `body`, and is killed if it takes 20 seconds or outlives this.
class Child {
public:
  explicit Child(const std::function<void()> &body) {
    std::fflush(nullptr);
    id = fork();
    if (id != 0)
      return;
    alarm(20);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  Child(const Child &) = delete;
  ~Child() { kill(); }

  /// Its status: 0 if it met all its expectations, or the number of the signal that killed it.
  int wait() {
    int status = -1;
    if (id > 0)
      waitpid(std::exchange(id, -1), &status, 0);
    return status;
  }

  void kill() {
    if (id > 0)
      ::kill(id, SIGKILL);
    wait();
  }

private:
  pid_t id = -1;
};

} // namespace lanewise::test
