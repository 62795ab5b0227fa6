// Prints the best rate, in GB/s, at which some threads read memory that no cache holds.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <vector>

namespace {

using Line = uint64_t __attribute__((vector_size(64)));
constexpr size_t total_bytes = size_t{512} << 20;

/// Through `streams` equal parts side by side, which some CPUs serve faster than one.
void read_lines(const Line *lines, size_t count, size_t streams) {
  Line seen{};
  for (size_t i = 0, part = count / streams; i < part; ++i)
    for (size_t stream = 0; stream < streams; ++stream) seen |= lines[stream * part + i];
  asm volatile("" : : "m"(seen));
}

double seconds_to_read(const Line *lines, size_t threads, size_t streams) {
  size_t share = total_bytes / sizeof(Line) / threads;
  auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < threads; ++i)
      helpers.emplace_back(read_lines, lines + i * share, share, streams);
    read_lines(lines, share, streams);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

} // namespace

int main(int argc, char **argv) {
  size_t threads = argc > 1 ? std::max(std::strtoul(argv[1], nullptr, 10), 1UL) : 1;
  void *memory =
      mmap(nullptr, total_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 1;
  madvise(memory, total_bytes, MADV_HUGEPAGE);
  std::memset(memory, 1, total_bytes);
  double best = 0;
  for (size_t streams : {1, 2, 3, 4, 6, 12}) {
    std::vector<double> times(5);
    for (double &time : times)
      time = seconds_to_read(static_cast<const Line *>(memory), threads, streams);
    std::ranges::sort(times);
    best = std::max(best, total_bytes / times[times.size() / 2] / 1e9);
  }
  std::cout << best << '\n';
}
