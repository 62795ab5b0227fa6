// One thread of the pool, and the handshake by which a caller gives it work.
#pragma once

#include "runtime/device/cpu/tile_runner.h"

#include <thread>

namespace sartor {

/// One launch, as its workers see it.
struct PoolJob {
  TileRunner::Task task = nullptr;
  void *context = nullptr;
  std::span<TileShare> shares;

  /// Runs tiles as this thread until none is left.
  void work_as(int thread) const;
};

/// Moves the calling thread to another of its CPUs, if it is on `cpu`. Linux may wake a worker on
/// its waker's CPU though another is idle, and one that works in short bursts then stays there.
/// Returns the CPU that it moved to, or -1.
int leave_cpu(int cpu);

/// A worker spins on a cache line of its own, so a launch disturbs only the workers that it
/// invites. One caller at a time may invite it, and must `dismiss` it before the job's memory
/// changes.
class PoolWorker {
public:
  struct WithoutThread {};

  /// Starts the thread, or throws `std::system_error`.
  PoolWorker() : thread_([this] { serve(); }) {}
  /// Starts no thread: the owner lends one, by calling `serve` on it.
  explicit PoolWorker(WithoutThread /*tag*/) {}
  PoolWorker(const PoolWorker &) = delete;
  PoolWorker &operator=(const PoolWorker &) = delete;
  ~PoolWorker();

  /// Offers `job` to `crew`, as its threads 1, 2 and so on. Waking a thread takes microseconds, so
  /// the caller wakes only the first few, and each of them wakes a few more.
  static void invite(std::span<PoolWorker *const> crew, const PoolJob &job);
  /// Offers a job that has already started.
  void invite_alone(const PoolJob &job, int thread);
  /// Withdraws the offer, or if the worker has taken it, waits until it is done. So the caller
  /// never waits for a sleeping worker to wake.
  void dismiss();
  /// Lets the thread end. The worker must have been dismissed.
  void stop();
  /// The thread's loop, which returns after `stop`.
  void serve();

private:
  enum class State : uint8_t { idle, offered, working, stopped };

  void offer(const PoolJob &job, int thread, std::span<PoolWorker *const> crew);
  static void wake_children(std::span<PoolWorker *const> crew, int parent);
  void wake();
  /// Returns the state once it is not idle.
  State await_call();

  // The state and the offer fit one cache line, so the worker gets both in one transfer.
  alignas(false_sharing_bytes) std::atomic<State> state_ = State::idle;
  int thread_number_ = 0;
  PoolJob job_;
  std::span<PoolWorker *const> crew_;

  /// The futex on which the thread sleeps. Every launch reads it, and few write it.
  alignas(false_sharing_bytes) std::atomic<int> is_asleep_ = 0;
  /// The CPU of the thread that last woke it, or -1.
  std::atomic<int> waker_cpu_ = -1;
  std::thread thread_;
};

} // namespace sartor
