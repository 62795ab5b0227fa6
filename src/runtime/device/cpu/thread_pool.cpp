#include "runtime/device/cpu/thread_pool.h"

#include "runtime/device/cpu/machine.h"
#include "runtime/device/cpu/pool_worker.h"
#include "support/message.h"

#include <system_error>
#include <utility>

namespace sartor {

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.push_back(std::make_unique<PoolWorker>());
  } catch (const std::system_error &error) {
    fail("cannot start ", threads, " threads: ", error.what());
  }
  for (const auto &worker : workers_) spare_workers_.push_back(worker.get());
}

ThreadPool::~ThreadPool() {
  // Each worker's destructor waits for its thread, so let them all end at once.
  for (const auto &worker : workers_) worker->stop();
}

void ThreadPool::run_on(int count, int64_t tiles, Task task, void *context) {
  ThreadTeam team;
  team.enter(*this);
  team.run_on(count, tiles, task, context);
}

void ThreadTeam::leave() {
  if (!std::exchange(has_joined_, false)) return;
  std::scoped_lock lock(pool_->mutex_);
  release_workers(0);
  std::erase(pool_->teams_, this);
  ++pool_->changes_;
}

void ThreadTeam::release_workers(size_t kept) {
  for (; workers_.size() > kept; workers_.pop_back())
    pool_->spare_workers_.push_back(workers_.back());
}

void ThreadTeam::rebalance(size_t busy_workers) {
  if (has_joined_ && seen_changes_ == pool_->changes_.load(std::memory_order_relaxed)) return;
  if (std::ssize(shares_) < threads()) {
    workers_.reserve(threads());
    shares_ = std::vector<TileShare>(threads());
  }
  std::scoped_lock lock(pool_->mutex_);
  std::vector<const ThreadTeam *> &teams = pool_->teams_;
  if (!has_joined_) {
    teams.push_back(this);
    has_joined_ = true;
    ++pool_->changes_;
  }
  auto [each, left_over] = std::div(threads(), static_cast<int>(teams.size()));
  bool gets_extra = std::ranges::find(teams, this) - teams.begin() < left_over;
  fair_threads_ = std::max(each + static_cast<int>(gets_extra), 1);

  size_t fair_workers = fair_threads_ - 1, wanted = std::max(fair_workers, busy_workers);
  if (workers_.size() > wanted) {
    release_workers(wanted);
    ++pool_->changes_;
  }
  std::vector<PoolWorker *> &spare = pool_->spare_workers_;
  for (; workers_.size() < wanted && !spare.empty(); spare.pop_back())
    workers_.push_back(spare.back());
  if (wanted == fair_workers) seen_changes_ = pool_->changes_;
}

int ThreadTeam::fair_threads() {
  if (threads() == 1) return 1;
  rebalance();
  return fair_threads_;
}

void ThreadTeam::run_on(int count, int64_t tiles, Task task, void *context) {
  if (count == 1) return task(context, 0, 0, tiles, true);
  rebalance();
  PoolJob job{task, context, std::span(shares_).first(count)};
  TileShare::deal(job.shares, tiles);
  size_t wanted = count - 1, invited = std::min(workers_.size(), wanted);
  PoolWorker::invite(std::span(workers_).first(invited), job);

  TileCursor cursor(job.shares, 0);
  bool is_first = true;
  for (TileRange chunk = cursor.take(); !chunk.empty(); chunk = cursor.take()) {
    task(context, 0, chunk.first, chunk.end, std::exchange(is_first, false));
    if (invited == wanted) continue;
    // Another team may have given up the missing workers by now.
    rebalance(invited);
    for (; invited < std::min(workers_.size(), wanted); ++invited)
      workers_[invited]->invite_alone(job, static_cast<int>(invited) + 1);
  }
  for (PoolWorker *worker : std::span(workers_).first(invited)) worker->dismiss();
}

SharedPool make_thread_pool(int threads) {
  if (threads < 0 || threads > max_pool_threads)
    fail("threads must be from 0 to ", max_pool_threads, ", got ", threads);
  return std::make_shared<PerProcess<ThreadPool>>(
      [count = threads ? threads : std::min(available_cores(), max_pool_threads)] {
        return std::make_unique<ThreadPool>(count);
      });
}

} // namespace sartor
