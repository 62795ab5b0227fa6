#include "runtime/device/cpu/pool_worker.h"

#include "runtime/device/cpu/machine.h"

#include <chrono>
#include <sched.h>
#include <utility>

namespace sartor {
namespace {

// Long enough to span the gap between two kernels, and negligible between two requests.
constexpr std::chrono::microseconds spin_time{300};
constexpr size_t wakes_per_thread = 4;

/// Whether `done` came true within the spin time.
template <typename Done>
bool spin_until(Done done) {
  if (done()) return true;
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

/// Goes between a change of a worker's state and the test of whether it sleeps, and in the worker
/// between the two in the other order. Then at least one side sees the other's store.
void wake_up_fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

} // namespace

int leave_cpu(int cpu) {
  cpu_set_t allowed;
  if (cpu < 0 || cpu != sched_getcpu() || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
    return -1;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (CPU_COUNT(&others) == 0 || sched_setaffinity(0, sizeof(others), &others) != 0) return -1;
  int reached = sched_getcpu();
  sched_setaffinity(0, sizeof(allowed), &allowed);
  return reached;
}

void PoolJob::work_as(int thread) const {
  TileCursor cursor(shares, thread);
  bool is_first = true;
  for (TileRange chunk = cursor.take(); !chunk.empty(); chunk = cursor.take())
    task(context, thread, chunk.first, chunk.end, std::exchange(is_first, false));
}

PoolWorker::~PoolWorker() {
  stop();
  if (thread_.joinable()) thread_.join();
}

void PoolWorker::stop() {
  state_ = State::stopped;
  wake_up_fence();
  wake();
}

void PoolWorker::offer(const PoolJob &job, int thread, std::span<PoolWorker *const> crew) {
  thread_number_ = thread;
  job_ = job;
  crew_ = crew;
  state_.store(State::offered, std::memory_order_release);
}

void PoolWorker::invite(std::span<PoolWorker *const> crew, const PoolJob &job) {
  // Last to first, so that a worker's children have their offers when it wakes them.
  for (auto thread = static_cast<int>(crew.size()); thread > 0; --thread)
    crew[thread - 1]->offer(job, thread, crew);
  wake_children(crew, 0);
}

void PoolWorker::invite_alone(const PoolJob &job, int thread) {
  offer(job, thread, {});
  wake_up_fence();
  wake();
}

void PoolWorker::wake_children(std::span<PoolWorker *const> crew, int parent) {
  size_t first = parent * wakes_per_thread, end = std::min(first + wakes_per_thread, crew.size());
  if (first < end) wake_up_fence();
  for (size_t child = first; child < end; ++child) crew[child]->wake();
}

void PoolWorker::wake() {
  if (is_asleep_.load(std::memory_order_relaxed) == 0) return;
  waker_cpu_.store(sched_getcpu(), std::memory_order_relaxed);
  if (is_asleep_.exchange(0) != 0) is_asleep_.notify_one();
}

void PoolWorker::dismiss() {
  State state = state_.load(std::memory_order_acquire);
  if (state == State::offered && state_.compare_exchange_strong(state, State::idle)) return;
  while (!spin_until([&] { return state_.load(std::memory_order_acquire) == State::idle; }))
    std::this_thread::yield();
}

PoolWorker::State PoolWorker::await_call() {
  State state = State::idle;
  auto is_called = [&] { return (state = state_.load(std::memory_order_relaxed)) != State::idle; };
  while (!spin_until(is_called)) {
    is_asleep_ = 1;
    wake_up_fence();
    if (!is_called()) is_asleep_.wait(1);
    is_asleep_ = 0;
    leave_cpu(waker_cpu_.exchange(-1, std::memory_order_relaxed));
  }
  return state;
}

void PoolWorker::serve() {
  StandardFloatMode float_mode;
  for (State state = await_call(); state != State::stopped; state = await_call()) {
    if (!state_.compare_exchange_strong(state, State::working)) continue;
    int thread = thread_number_;
    PoolJob job = job_;
    wake_children(crew_, thread);
    job.work_as(thread);
    state_.store(State::idle, std::memory_order_release);
  }
}

} // namespace sartor
