#include "runtime/device/cpu/machine.h"
#include "runtime/memory/arena.h"
#include "support/io/mapped_file.h"
#include "support/message.h"
#include "support/platform/cgroup.h"
#include "support/platform/cpu_topology.h"

#include <fstream>
#include <gmock/gmock.h>
#include <random>
#include <sched.h>
#include <thread>
#include <unistd.h>

namespace sartor {
namespace {

namespace fs = std::filesystem;

TEST(Arena, SharesBytesOnlyBetweenBlocksThatAreNeverLiveTogether) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): tests must repeat.
  std::vector<Arena::Block> blocks;
  int64_t total = 0;
  for (int tick = 0; tick < 500; ++tick) {
    blocks.push_back(
        {static_cast<int64_t>(random() % 5000), tick, tick + static_cast<int>(random() % 12)});
    total += blocks.back().bytes;
  }
  Arena arena;
  arena.place(blocks);
  EXPECT_LT(arena.capacity(), total / 10);
  for (const Arena::Block &a : blocks) {
    ASSERT_EQ(a.offset % cache_line_bytes, 0);
    ASSERT_LE(a.offset + a.bytes, arena.capacity());
    for (const Arena::Block &b : blocks)
      ASSERT_TRUE(b.first_use <= a.first_use || a.last_use < b.first_use ||
                  a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
  }
}

TEST(Arena, KeepsItsMemoryForASmallerRun) {
  Arena arena;
  std::vector<Arena::Block> blocks{{1 << 20, 0, 1}};
  arena.place(blocks);
  std::byte *memory = arena.data();
  blocks[0].bytes = 100;
  arena.place(blocks);
  EXPECT_EQ(arena.data(), memory);
}

TEST(Machine, HonoursTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_cpus(), 1);
    EXPECT_EQ(available_cores(), 1);
  }).join();
}

template <auto read_limit = cgroup_cpu_limit>
auto limit_with(const std::map<std::string, std::string> &files) {
  fs::path root = fs::path(testing::TempDir()) / message("sartor-cgroup-", getpid());
  for (const auto &[name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  auto limit = read_limit(root);
  fs::remove_all(root);
  return limit;
}

/// Two packages of two cores. Linux numbers the first threads of all cores before the second.
template <int... cpus>
int cores_among() {
  std::map<std::string, std::string> files;
  for (int cpu = 0; cpu < 8; ++cpu)
    files[message("sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list")] =
        message(cpu % 4, ",", cpu % 4 + 4, "\n");
  constexpr auto count = [](const fs::path &root) {
    return count_physical_cores(root, std::array{cpus...});
  };
  return limit_with<+count>(files);
}

TEST(Machine, CountsTheThreadsOfACoreOnce) {
  EXPECT_EQ((cores_among<0, 1, 2, 3, 4, 5, 6, 7>()), 4);
  EXPECT_EQ((cores_among<0, 1, 2, 3>()), 4);
  EXPECT_EQ((cores_among<1, 5, 6>()), 2);
  EXPECT_EQ((cores_among<0, 4, 8, 9>()), 3); // The last two are not described.
}

TEST(Machine, HonoursCgroupQuotas) {
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/pod/app\n"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"}}),
            3);
  // In a container, the mount shows only the container's own group, as its root.
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(Machine, HonoursTheMemoryLimitsOfItsOwnCgroupAndThoseAbove) {
  auto memory_with = limit_with<cgroup_memory_limit>;
  EXPECT_EQ(memory_with({{"proc/self/cgroup", "0::/pod/app/worker\n"},
                         {"sys/fs/cgroup/pod/app/worker/memory.max", "max\n"},
                         {"sys/fs/cgroup/pod/app/memory.max", "9000\n"},
                         {"sys/fs/cgroup/pod/memory.max", "7000\n"},
                         {"sys/fs/cgroup/other/memory.max", "10\n"}}),
            7000);
  EXPECT_EQ(memory_with({{"proc/self/cgroup", "4:memory:/job\n0::/\n"},
                         {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}}),
            std::nullopt);
  EXPECT_EQ(
      memory_with({{"proc/self/cgroup", "4:memory:/docker/1\n"},
                   {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n"},
                   {"sys/fs/cgroup/memory/memory.stat", "rss 1\nhierarchical_memory_limit 80\n"}}),
      80);
  // The mount is in an unusual place, and shows a group that is above the process's own.
  EXPECT_EQ(memory_with({{"proc/self/cgroup", "4:memory:/docker/1/job\n"},
                         {"proc/self/mountinfo",
                          "40 36 0:36 /docker/1 /cg/mem rw shared:9 - cgroup cgroup rw,memory\n"},
                         {"cg/mem/job/memory.limit_in_bytes", "5000\n"}}),
            5000);
}

TEST(MappedFile, ATruncationDuringAReadIsAnError) {
  fs::path path = fs::path(testing::TempDir()) / message("sartor-mapped-", getpid());
  std::ofstream(path) << std::string(4 << 20, 'w');
  auto truncate_and_read = [&](const SharedBytes &file) {
    fs::resize_file(path, 0);
    EXPECT_EQ(file.view.back(), 0);
    return 0;
  };
  EXPECT_THAT([&] { parse_file(path, truncate_and_read); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("has changed")));
  fs::remove(path);
}

} // namespace
} // namespace sartor
