// The work-stealing thread pool that runs CPU kernels.
#pragma once

#include "support/platform/fork_safety.h"
#include "support/platform/memory.h"

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace sartor {

/// Divides the tiles of one kernel among the calling thread and the workers. After a kernel,
/// workers spin briefly, since the next usually follows at once, and then sleep.
class ThreadPool {
public:
  /// Runs tiles [first, end) on thread number `thread`; the caller is thread 0. `is_first` is true
  /// for each thread's first call within one `run`.
  using Task = void (*)(void *context, int thread, int64_t first, int64_t end, bool is_first);

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  /// The tile that a thread starts on.
  int64_t first_tile(int64_t tiles, int thread) const { return tiles * thread / threads(); }

  /// Returns once every tile has run. If the pool is busy, the calling thread runs all tiles
  /// itself.
  void run(int64_t tiles, Task task, void *context);

private:
  /// One thread's initial range of tiles; other threads steal from it when theirs are done. A
  /// thread gets the same fraction of successive kernels, and so finds its inputs in cache.
  struct alignas(cache_line_bytes) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void serve(int thread);
  uint32_t await_job(uint32_t last_job);
  void work(int thread);
  void announce();
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;

  Task task_ = nullptr;
  void *context_ = nullptr;
  std::atomic<uint32_t> job_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> working_ = 0;
  std::atomic<bool> in_use_ = false;
};

using SharedPool = std::shared_ptr<PerProcess<ThreadPool>>;
/// `threads` of 0 uses every available CPU.
SharedPool make_thread_pool(int threads);

} // namespace sartor
