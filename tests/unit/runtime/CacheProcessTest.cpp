// The cache among several processes, some of them killed or forked.
#include "runtime/Cache/CacheLock.h"
#include "runtime/Devices/Cpu/ThreadPool.h"
#include "tests/unit/runtime/CacheFixture.h"

#include <deque>
#include <sys/mman.h>
#include <thread>

namespace lanewise::test {
namespace {

using namespace std::chrono_literals;

/// A count that forked processes share.
class Count {
public:
  Count() = default;
  Count(const Count &) = delete;
  ~Count() { munmap(value, sizeof *value); }

  void add() { ++*value; }
  [[nodiscard]] int get() const { return *value; }

  void await(int wanted) const {
    for (int i = 0; i < 15000 && get() < wanted; ++i)
      std::this_thread::sleep_for(1ms);
    EXPECT_GE(get(), wanted);
  }

private:
  std::atomic<int> *value =
      new (mmap(nullptr, sizeof *value, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          std::atomic<int>(0);
};

fs::path lockOf(const CacheEntry &entry) { return entry.path.string() + ".lock"; }

TEST_F(CacheTest, CompilesOnceForManyProcessesOfManyThreads) {
  Count asking, compiles;
  const auto slow = [&] {
    compiles.add();
    asking.await(16 * 16);
    std::this_thread::sleep_for(50ms);
    return sample();
  };
  std::deque<Child> children;
  for (int i = 0; i < 16; ++i)
    children.emplace_back([&] {
      Cache cache(directory);
      std::vector<std::jthread> threads(16);
      for (std::jthread &thread : threads)
        thread = std::jthread([&] {
          asking.add();
          EXPECT_EQ(cache.get(key, "v1", slow)->target, "sm_90a");
        });
    });
  for (Child &child : children)
    EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(compiles.get(), 1);
  EXPECT_EQ(fileCount(), 1);
}

TEST_F(CacheTest, OneTakesOverFromAKilledCompilerWhoseChildLivesOn) {
  Count holding, asking, compiles, finished, outlived;
  Child holder([&] {
    Cache(directory).get(key, "v1", [&] {
      Child orphan([&] {
        holding.add();
        finished.await(1);
        if (finished.get() == 1)
          outlived.add();
      });
      orphan.wait();
      return sample();
    });
  });
  holding.await(1);
  std::deque<Child> waiters;
  for (int i = 0; i < 15; ++i)
    waiters.emplace_back([&] {
      asking.add();
      Cache(directory).get(key, "v1", [&] {
        compiles.add();
        return sample();
      });
    });
  asking.await(15);
  std::this_thread::sleep_for(50ms);
  EXPECT_EQ(compiles.get(), 0);
  holder.kill();
  for (Child &waiter : waiters)
    EXPECT_EQ(waiter.wait(), 0);
  finished.add();
  outlived.await(1);
  EXPECT_EQ(compiles.get(), 1);
  EXPECT_EQ(fileCount(), 1);
}

TEST_F(CacheTest, StopsWaitingForAHolderThatNeverEnds) {
  const CacheLock holder(top / "lock");
  EXPECT_TRUE(holder.held());
  EXPECT_FALSE(CacheLock(top / "lock", 10ms).held());
  EXPECT_TRUE(fs::exists(top / "lock"));
}

TEST_F(CacheTest, AForkWaitsForAnotherThreadsCompile) {
  Cache cache(directory);
  Count compiling;
  std::mutex compilersOwn;
  const auto build = [&] {
    const std::scoped_lock lock(compilersOwn);
    compiling.add();
    std::this_thread::sleep_for(50ms);
    return sample();
  };
  const std::jthread other([&] { cache.get(key, "v1", build); });
  compiling.await(1);
  Child child([&] {
    EXPECT_EQ(cache.get(key, "v1", build)->target, "sm_90a");
    EXPECT_EQ(cache.get(key, "v2", build)->target, "sm_90a");
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(compiling.get(), 2);
}

TEST_F(CacheTest, AForkedChildDoesNotWaitForAThreadThatItLacks) {
  ASSERT_EQ(compilesFor(), 1);
  Cache cache(directory);
  std::optional<CacheLock> turn(lockOf(cache.clear().at(0)));
  const std::jthread waiter([&] { cache.get(key, "v1", sample); });
  std::this_thread::sleep_for(50ms);
  Child child([&] { EXPECT_EQ(cache.get(key, "v1", sample)->target, "sm_90a"); });
  turn.reset();
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(CacheTest, AForkedChildFindsTheMutexFree) {
  Count holding;
  const std::jthread other([&] {
    const std::scoped_lock lock(forkMutex());
    holding.add();
    std::this_thread::sleep_for(50ms);
  });
  holding.await(1);
  EXPECT_EQ(Child([&] { EXPECT_EQ(compilesFor(), 1); }).wait(), 0);
}

TEST(ThreadPool, ServesAChildForkedDuringAnotherThreadsLaunch) {
  static Count entered, released;
  const auto stall = [](const uint64_t *, int32_t, int32_t, void *) {
    entered.add();
    released.await(1);
  };
  const std::jthread other([&] { ThreadPool::global().run({stall, nullptr, 2, 0}); });
  entered.await(1);
  Child child([] {
    static std::atomic<int> sum = 0;
    const auto add = [](const uint64_t *, int32_t block, int32_t, void *) { sum += block; };
    ThreadPool::global().run({add, nullptr, 5, 0});
    EXPECT_EQ(sum, 10);
  });
  EXPECT_EQ(child.wait(), 0);
  released.add();
}

} // namespace
} // namespace lanewise::test
