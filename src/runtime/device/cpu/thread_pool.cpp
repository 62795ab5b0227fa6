#include "runtime/device/cpu/thread_pool.h"

#include "runtime/device/cpu/machine.h"
#include "support/message.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

namespace sartor {
namespace {

constexpr int max_threads = 1024;
// Long enough to span the gap between two kernels, and negligible between two requests.
constexpr std::chrono::microseconds spin_time{300};

/// Whether `done` came true within the spin time.
template <typename Done>
bool spin_until(Done done) {
  auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < 32; ++i) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#else
      asm volatile("yield");
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

} // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error &error) {
    stop();
    fail("cannot start ", threads, " threads: ", error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  announce();
  for (std::thread &worker : workers_) worker.join();
}

void ThreadPool::announce() {
  ++job_;
  if (sleepers_ > 0) job_.notify_all();
}

void ThreadPool::run(int64_t tiles, Task task, void *context) {
  if (workers_.empty() || tiles < 2 || in_use_.exchange(true, std::memory_order_acquire)) {
    task(context, 0, 0, tiles, true);
    return;
  }
  task_ = task;
  context_ = context;
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].next.store(first_tile(tiles, thread), std::memory_order_relaxed);
    shares_[thread].end = first_tile(tiles, thread + 1);
  }
  open_ = true;
  announce();
  work(0);
  // A worker that has not joined by now finds the job closed, so the caller never waits for a
  // sleeping worker to wake.
  open_ = false;
  while (!spin_until([&] { return working_ == 0; })) std::this_thread::yield();
  in_use_.store(false, std::memory_order_release);
}

uint32_t ThreadPool::await_job(uint32_t last_job) {
  if (!spin_until([&] { return job_.load(std::memory_order_relaxed) != last_job; })) {
    ++sleepers_;
    job_.wait(last_job);
    --sleepers_;
  }
  return job_;
}

void ThreadPool::serve(int thread) {
  StandardFloatMode float_mode;
  for (uint32_t job = await_job(0); !stopping_; job = await_job(job)) {
    ++working_;
    if (open_) work(thread);
    --working_;
  }
}

void ThreadPool::work(int thread) {
  bool is_first = true;
  for (int step = 0; step < threads(); ++step) {
    Share &share = shares_[(thread + step) % threads()];
    for (;;) {
      // Chunks shrink as a share drains, so that all threads finish together.
      int64_t left = share.end - share.next.load(std::memory_order_relaxed);
      if (left <= 0) break;
      int64_t count = std::max<int64_t>(1, left / 4);
      int64_t first = share.next.fetch_add(count, std::memory_order_relaxed);
      if (first < share.end)
        task_(context_, thread, first, std::min(first + count, share.end),
              std::exchange(is_first, false));
    }
  }
}

SharedPool make_thread_pool(int threads) {
  if (threads < 0 || threads > max_threads)
    fail("threads must be from 0 to ", max_threads, ", got ", threads);
  return std::make_shared<PerProcess<ThreadPool>>([count = threads ? threads : available_cpus()] {
    return std::make_unique<ThreadPool>(count);
  });
}

} // namespace sartor
