#include "compiler/Threads.h"

#include "runtime/Error.h"

#include "llvm/Support/ErrorHandling.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace lanewise {
namespace {

std::string errorOf(size_t count, const std::function<void(size_t)> &job) {
  try {
    runOnThreads(count, job);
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
}

} // namespace
} // namespace lanewise
