// The work-stealing thread pool that runs CPU kernels. Each run of a program borrows its part of
// the workers as a `ThreadTeam`.
#pragma once

#include "runtime/device/cpu/tile_runner.h"
#include "support/platform/fork_safety.h"

#include <vector>

namespace sartor {

constexpr int max_pool_threads = 1024;

class PoolWorker;
class ThreadTeam;

/// Owns the workers. After a launch they spin briefly, since the next usually follows at once, and
/// then sleep. Thread-safe: each `run` on the pool itself makes a team for that one launch.
class ThreadPool final : public TileRunner {
public:
  /// `threads` includes a caller, so it starts one worker fewer.
  explicit ThreadPool(int threads);
  ~ThreadPool() override;

  int threads() const override { return threads_; }
  void run_on(int count, int64_t tiles, Task task, void *context) override;

private:
  friend class ThreadTeam;

  int threads_;
  std::vector<std::unique_ptr<PoolWorker>> workers_;

  /// Guards `teams_` and `spare_workers_`.
  alignas(false_sharing_bytes) std::mutex mutex_;
  std::vector<const ThreadTeam *> teams_;
  /// The workers that are in no team. As a stack, it gives a lone caller the same workers in the
  /// same order in every run.
  std::vector<PoolWorker *> spare_workers_;
  /// Advances when a team comes or goes, or gives up workers.
  alignas(false_sharing_bytes) std::atomic<uint64_t> changes_ = 0;
};

/// One caller's part of a pool. Teams divide the pool's threads equally, with each caller counted
/// as one, so that concurrent runs do not oversubscribe the cores. A team keeps its workers from
/// launch to launch, and only one thread at a time may use it.
class ThreadTeam final : public TileRunner {
public:
  ThreadTeam() = default;
  ~ThreadTeam() override { leave(); }

  /// Sets the pool, which must last until `leave`. The team joins it only when it needs threads,
  /// and allocates only the first time.
  void enter(ThreadPool &pool) { pool_ = &pool; }
  /// Gives the workers back.
  void leave();

  int threads() const override { return pool_->threads(); }
  int fair_threads() override;
  void run_on(int count, int64_t tiles, Task task, void *context) override;

private:
  /// Takes or gives up workers to match its part of the pool, if that may have changed. It keeps
  /// the first `busy_workers` in any case.
  void rebalance(size_t busy_workers = 0);
  /// The pool's mutex must be held.
  void release_workers(size_t kept);

  ThreadPool *pool_ = nullptr;
  bool has_joined_ = false;
  uint64_t seen_changes_ = 0;
  int fair_threads_ = 1;
  /// Threads 1, 2 and so on. Some may be missing until another team gives them up.
  std::vector<PoolWorker *> workers_;
  std::vector<TileShare> shares_;
};

using SharedPool = std::shared_ptr<PerProcess<ThreadPool>>;
/// `threads` of 0 gives one for each of the `available_cores`. Throws unless it is from 0 to
/// `max_pool_threads`. The threads start on the first `get`.
SharedPool make_thread_pool(int threads);

} // namespace sartor
