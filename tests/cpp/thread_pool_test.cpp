// The pools here have more threads than most machines that run the tests have cores.
#include "analysis/profile/simulated_threads.h"
#include "analysis/profile/stopwatch.h"
#include "runtime/device/cpu/pool_worker.h"
#include "runtime/device/cpu/row_split.h"
#include "runtime/device/cpu/thread_pool.h"

#include <filesystem>
#include <fstream>
#include <gmock/gmock.h>
#include <sched.h>
#include <thread>
#include <unistd.h>

namespace sartor {
namespace {

using testing::Each;
using testing::ElementsAre;

/// Calls `work(thread, first, end, is_first)`.
template <typename Work>
void run_work(TileRunner &runner, int threads, int64_t tiles, Work work) {
  auto task = [](void *context, int thread, int64_t first, int64_t end, bool is_first) {
    (*static_cast<Work *>(context))(thread, first, end, is_first);
  };
  runner.run_on(threads, tiles, task, &work);
}

/// Whether `condition` came true within ten seconds.
template <typename Condition>
bool eventually(Condition condition) {
  for (int i = 0; i < 10000 && !condition(); ++i) usleep(1000);
  return condition();
}

/// Runs one tile for each thread, and makes each wait until `expected` threads have `arrived`.
/// Returns the thread that ran each.
std::vector<int> meet(TileRunner &runner, int threads, std::atomic<int> &arrived, int expected) {
  std::vector<int> runners(threads, -1);
  run_work(runner, threads, threads, [&](int thread, int64_t tile, int64_t, bool is_first) {
    runners[tile] = thread;
    if (!is_first) return;
    ++arrived;
    eventually([&] { return arrived >= expected; });
  });
  return runners;
}

/// The value of a line of each thread's /proc status, in a fixed order.
std::vector<std::string> thread_statuses(std::string_view field) {
  std::vector<std::string> values;
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    for (std::string word; status >> word;)
      if (word == field) status >> values.emplace_back();
  }
  return values;
}

bool others_sleep() {
  std::vector<std::string> states = thread_statuses("State:");
  return std::ranges::count(states, "S") + 1 == std::ssize(states);
}

TEST(ThreadPool, RunsEachTileOnceForCallersOnSeveralThreads) {
  ThreadPool pool(9);
  auto call = [&] {
    ThreadTeam team;
    team.enter(pool);
    for (int job = 0; job < 2000; ++job) {
      int threads = 1 + job % 9;
      std::vector<int> counts(job % 67), calls(threads);
      run_work(team, threads, std::ssize(counts),
               [&](int thread, int64_t first, int64_t end, bool is_first) {
                 EXPECT_EQ(is_first, calls.at(thread)++ == 0);
                 for (int64_t tile = first; tile < end; ++tile) ++counts[tile];
                 if (job % 50 == 0) usleep(100); // Lets others in, however few the cores.
               });
      ASSERT_THAT(counts, Each(1));
      if (job % 7 == 0) team.leave();
    }
  };
  std::jthread second(call), third(call);
  call();
}

TEST(ThreadPool, WakesAllThatALaunchNeedsAndStartsEachOnItsOwnShare) {
  constexpr int threads = 30;
  ThreadPool pool(threads);
  ASSERT_TRUE(eventually(others_sleep));
  std::atomic<int> arrived = 0;
  std::vector<int> runners = meet(pool, threads, arrived, threads);
  for (int tile = 0; tile < threads; ++tile) EXPECT_EQ(runners[tile], tile);
  EXPECT_TRUE(eventually(others_sleep));
}

TEST(ThreadPool, LeavesAsleepThoseThatALaunchDoesNotNeed) {
  ThreadPool pool(16);
  ASSERT_TRUE(eventually(others_sleep));
  std::vector<std::string> before = thread_statuses("voluntary_ctxt_switches:");
  for (int launch = 0; launch < 5; ++launch) {
    std::atomic<int> arrived = 0;
    EXPECT_THAT(meet(pool, 3, arrived, 3), ElementsAre(0, 1, 2));
  }
  ASSERT_TRUE(eventually(others_sleep));
  std::vector<std::string> after = thread_statuses("voluntary_ctxt_switches:");
  int undisturbed = 0;
  for (size_t i = 0; i < before.size(); ++i) undisturbed += static_cast<int>(before[i] == after[i]);
  EXPECT_GE(undisturbed, 13);
}

TEST(ThreadPool, ConcurrentRunsDivideTheThreads) {
  ThreadPool pool(7);
  ThreadTeam first, second;
  first.enter(pool);
  second.enter(pool);
  EXPECT_EQ(first.fair_threads(), 7);
  EXPECT_EQ(second.fair_threads(), 3);
  EXPECT_EQ(first.fair_threads(), 4);
  std::atomic<int> arrived = 0;
  std::jthread other([&] { EXPECT_THAT(meet(second, 3, arrived, 7), ElementsAre(0, 1, 2)); });
  EXPECT_THAT(meet(first, 4, arrived, 7), ElementsAre(0, 1, 2, 3));
  other.join();
  first.leave();
  EXPECT_EQ(second.fair_threads(), 7);
}

TEST(ThreadPool, ALaunchTakesWorkersThatBecomeFreeWhileItRuns) {
  ThreadPool pool(4);
  ThreadTeam first;
  first.enter(pool);
  ASSERT_EQ(first.fair_threads(), 4);
  std::atomic<bool> has_help = false;
  run_work(pool, 2, 100, [&](int thread, int64_t, int64_t, bool is_first) {
    if (thread == 1)
      has_help = true;
    else if (is_first)
      first.leave();
    else
      EXPECT_TRUE(eventually([&] { return has_help.load(); }));
  });
}

TEST(ThreadPool, AWorkerLeavesItsWakersCpuAndKeepsItsAffinity) {
  std::jthread([] {
    cpu_set_t allowed, after;
    ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    EXPECT_EQ(leave_cpu(-1), -1);
    int from = -1, to = -1;
    // Linux may move the thread between the two calls, and then there is nothing to leave.
    for (int attempt = 0; attempt < 100 && to < 0; ++attempt) to = leave_cpu(from = sched_getcpu());
    EXPECT_EQ(to >= 0, CPU_COUNT(&allowed) > 1);
    EXPECT_NE(to, from);
    ASSERT_EQ(sched_getaffinity(0, sizeof(after), &after), 0);
    EXPECT_TRUE(CPU_EQUAL(&allowed, &after));

    CPU_ZERO(&allowed);
    CPU_SET(from, &allowed);
    ASSERT_EQ(sched_setaffinity(0, sizeof(allowed), &allowed), 0);
    EXPECT_EQ(leave_cpu(from), -1);
    EXPECT_EQ(sched_getcpu(), from);
  }).join();
}

TEST(RowSplit, AddsBlocksOnlyWhereThreadsWouldIdle) {
  auto blocks = [](int64_t rows, int64_t panels, int threads) {
    return RowSplitProblem{1, rows, 1, panels, {5, 6}, 0.05, 1}.best_blocks(threads);
  };
  EXPECT_EQ(blocks(196, 4, 2), 1);
  EXPECT_EQ(blocks(196, 4, 16), 4);
  EXPECT_EQ(blocks(128, 12, 16), 4);
  EXPECT_EQ(blocks(128, 48, 16), 1);
  EXPECT_EQ(blocks(6, 4, 64), 1);
  // So few rows are bound by reading the weights, which each block would repeat.
  EXPECT_EQ(blocks(12, 13, 2), 1);
}

void spin_for(double seconds) {
  for (analysis::Stopwatch spinning; spinning.seconds() < seconds;) {
  }
}

TEST(SimulatedThreads, ReplaysStealingAndCountsWhatEachThreadRepeats) {
  constexpr double setup = 2e-3, slow_tile = 30e-3;
  analysis::SimulatedThreads simulated(2);
  std::vector<int> runners(4);
  auto run = [&] {
    simulated.start_run();
    run_work(simulated, 2, 4, [&](int thread, int64_t tile, int64_t, bool is_first) {
      runners[tile] = thread;
      spin_for((is_first ? setup : 0) + (tile == 0 ? slow_tile : 0));
    });
  };
  for (int i = 0; i < 3; ++i) run();
  EXPECT_THAT(runners, ElementsAre(0, 0, 1, 1));
  simulated.plan_stealing();
  run();
  EXPECT_THAT(runners, ElementsAre(0, 1, 1, 1));
  EXPECT_GE(simulated.simulated_seconds(0), setup + slow_tile);
  // The second thread's time overlaps the first's.
  EXPECT_LT(simulated.simulated_seconds(0), simulated.take_usage().real_seconds - setup / 2);
}

} // namespace
} // namespace sartor
