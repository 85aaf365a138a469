#include "compiler/Threads.h"

#include "runtime/Error.h"

#include "llvm/Support/ErrorHandling.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>

namespace lanewise {
namespace {

std::string errorOf(size_t count, const std::function<void(size_t)> &job) {
  try {
    runDetachable([=] { runOnThreads(count, job); });
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

TEST(Threads, JobsOverlapAndAllEndBeforeTheFirstErrorIsThrown) {
  std::latch started(4);
  std::atomic<int> ended = 0;
  const auto job = [&](size_t i) {
    started.arrive_and_wait();
    ++ended;
    if (i % 2 == 1)
      throw badInput("job " + std::to_string(i));
  };
  EXPECT_EQ(errorOf(4, job), "job 1");
  EXPECT_EQ(ended, 4);
}

TEST(Threads, AFatalErrorInLlvmLeavesTheProcessRunning) {
  for (int round = 0; round < 2; ++round)
    EXPECT_EQ(errorOf(2, [](size_t) { llvm::report_fatal_error("cannot select"); }),
              "LLVM failed: cannot select");
  EXPECT_EQ(errorOf(1, [](size_t) { llvm::report_bad_alloc_error("no room"); }),
            "LLVM failed: no room");
}

TEST(Threads, AJobThatLacksMemoryFailsAtOnceAndEndsWhenThereIsRoom) {
  const auto hasRoom = std::make_shared<std::atomic<bool>>(false);
  const auto ended = std::make_shared<std::promise<void>>();
  const auto job = [=](size_t) {
    while (!*hasRoom)
      ASSERT_TRUE(awaitMemory());
    ended->set_value();
  };
  EXPECT_EQ(errorOf(1, job), "out of memory while compiling");
  *hasRoom = true;
  EXPECT_EQ(ended->get_future().wait_for(std::chrono::seconds(20)), std::future_status::ready);
  EXPECT_FALSE(awaitMemory());
}

} // namespace
} // namespace lanewise
