// The work-stealing thread pool that runs CPU kernels. A tile is one independent work item of a
// kernel.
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
  /// for each thread's first call within one `run`. It must not throw.
  using Task = void (*)(void *context, int thread, int64_t first, int64_t end, bool is_first);

  /// `threads` includes the caller of `run`, so it starts one worker fewer.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  /// The start of a thread's initial share of `tiles`, which ends where the next thread's starts.
  int64_t first_tile(int64_t tiles, int thread) const { return tiles * thread / threads(); }

  /// Runs tiles [0, tiles), and returns once all are done. Thread-safe: if the pool is busy, the
  /// calling thread runs all its tiles itself.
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
  /// Advances to wake the workers, for a new `run` or to stop.
  std::atomic<uint32_t> job_ = 0;
  /// Whether a worker may still join the current `run`.
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> working_ = 0;
  std::atomic<bool> in_use_ = false;
};

using SharedPool = std::shared_ptr<PerProcess<ThreadPool>>;
/// `threads` of 0 uses every available CPU. Throws unless it is from 0 to 1024. The threads start
/// on the first `get`.
SharedPool make_thread_pool(int threads);

} // namespace sartor
