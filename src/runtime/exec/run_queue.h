// The job queue behind asynchronous runs.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

namespace sartor {

/// Runs jobs in order on its own thread. Any thread may add one. List nodes are reused, so `add`
/// allocates only when the queue is longer than ever before. A job must not throw.
template <typename Job>
class RunQueue {
public:
  RunQueue() = default;
  RunQueue(const RunQueue &) = delete;
  RunQueue &operator=(const RunQueue &) = delete;
  /// Waits for the queued jobs.
  ~RunQueue() {
    {
      std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    worker_.join();
  }

  void add(Job job) {
    std::scoped_lock lock(mutex_);
    if (spare_.empty()) spare_.emplace_back();
    spare_.front() = std::move(job);
    jobs_.splice(jobs_.end(), spare_, spare_.begin());
    changed_.notify_all();
  }

  /// Returns once no job is queued or running. A job that called it would deadlock.
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.empty(); });
  }

  /// Whether the caller is the queue's own thread, and so is inside a job.
  bool is_calling_thread() const { return worker_.get_id() == std::this_thread::get_id(); }

private:
  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
      if (jobs_.empty()) return;
      Job &job = jobs_.front();
      lock.unlock();
      std::exchange(job, {})();
      lock.lock();
      spare_.splice(spare_.begin(), jobs_, jobs_.begin());
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  /// The front of `jobs_` is the running job. `spare_` holds list nodes for reuse.
  std::list<Job> jobs_, spare_;
  bool stopping_ = false;
  std::thread worker_{[this] { serve(); }};
};

} // namespace sartor
