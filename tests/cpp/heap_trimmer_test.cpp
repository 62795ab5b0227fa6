#include "support/platform/heap_trimmer.h"

#include <gtest/gtest.h>

#include <fstream>
#include <thread>
#include <unistd.h>

namespace sartor {
namespace {

int64_t resident_process_bytes() {
  int64_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST(HeapTrimmer, ReturnsFreedMemoryBetweenLiveBlocks) {
#if !defined(__GLIBC__) || __has_feature(address_sanitizer)
  GTEST_SKIP() << "needs glibc's malloc";
#endif
  constexpr int64_t block_bytes = 64 << 10, count = 512;
  std::vector<std::string> blocks;
  int64_t before = 0;
  {
    HeapTrimmer trimmer;
    blocks.assign(count, std::string(block_bytes, 'x'));
    // The blocks that stay keep `free` from shrinking the heap.
    for (int64_t i = 0; i < count; ++i)
      if (i % 8 != 7) std::string().swap(blocks[i]);
    std::this_thread::sleep_for(HeapTrimmer::min_lifetime);
    before = resident_process_bytes();
  }
  EXPECT_GT(before - resident_process_bytes(), count * block_bytes / 2);
}

} // namespace
} // namespace sartor
