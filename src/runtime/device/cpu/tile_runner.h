// How the tiles of a launch are divided among threads. A tile is one independent work item of a
// kernel. The thread pool and its simulation both build on this.
#pragma once

#include "support/platform/memory.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>

namespace sartor {

/// Data that different threads write lies this far apart. CPUs fetch cache lines in pairs.
constexpr int64_t false_sharing_bytes = 2 * cache_line_bytes;

/// Runs tiles on the calling thread, which is thread 0, and on others.
class TileRunner {
public:
  /// Runs tiles [first, end) on thread number `thread`. `is_first` is true for each thread's first
  /// call within one `run`. It must not throw.
  using Task = void (*)(void *context, int thread, int64_t first, int64_t end, bool is_first);

  TileRunner() = default;
  TileRunner(const TileRunner &) = delete;
  TileRunner &operator=(const TileRunner &) = delete;
  virtual ~TileRunner() = default;

  /// The upper limit on threads, with the caller.
  virtual int threads() const = 0;
  /// The threads that the caller can expect now, which are fewer while other runs are in progress.
  virtual int fair_threads() { return threads(); }
  /// Runs tiles [0, tiles) on threads numbered below `count`, and returns once all are done.
  /// `count` is from 1 to `threads()`.
  virtual void run_on(int count, int64_t tiles, Task task, void *context) = 0;

  /// `run_on` as many threads as are available and have a tile.
  void run(int64_t tiles, Task task, void *context) {
    run_on(tiles < 2 ? 1 : static_cast<int>(std::min<int64_t>(tiles, fair_threads())), tiles, task,
           context);
  }
};

/// While this exists, the runs that its thread starts use `runner` in place of their thread pool.
class TileRunnerOverride {
public:
  explicit TileRunnerOverride(TileRunner &runner);
  TileRunnerOverride(const TileRunnerOverride &) = delete;
  TileRunnerOverride &operator=(const TileRunnerOverride &) = delete;
  ~TileRunnerOverride();

  /// Null if the calling thread has none.
  static TileRunner *current();

private:
  TileRunner *outer_;
};

struct TileRange {
  int64_t first = 0, end = 0;

  bool empty() const { return first >= end; }
};

/// The contiguous tiles that `thread` of `threads` starts on. A thread thus gets the same fraction
/// of successive kernels, and finds its inputs in its own cache.
inline TileRange own_tiles(int64_t tiles, int thread, int threads) {
  return {tiles * thread / threads, tiles * (thread + 1) / threads};
}

/// What is left of one thread's `own_tiles`. Other threads steal from it when theirs are done.
class alignas(false_sharing_bytes) TileShare {
public:
  /// Gives each of `shares` its part of `tiles`. No thread may be taking from them.
  static void deal(std::span<TileShare> shares, int64_t tiles);

  /// Claims the next chunk, which is empty if no tile is left. Thread-safe. Chunks shrink as the
  /// share drains, so that all threads finish together.
  TileRange take();

private:
  std::atomic<int64_t> next_ = 0;
  int64_t end_ = 0;
};

/// One thread's way through the shares of a launch: its own, and then each of the others in turn.
class TileCursor {
public:
  TileCursor(std::span<TileShare> shares, int thread) : shares_(shares), position_(thread) {}

  /// Claims the thread's next chunk, which is empty once all shares are drained.
  TileRange take();

private:
  std::span<TileShare> shares_;
  size_t position_, drained_ = 0;
};

} // namespace sartor
