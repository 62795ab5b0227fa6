// Times the phases of loading and compiling a model, for `sartor bench`.
#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace sartor {

/// Each phase's name and elapsed milliseconds, in the order in which the phases first ended.
using PhaseTimes = std::vector<std::pair<std::string, double>>;

/// While it lives, it receives the times of the `PhaseTimer`s on the thread that constructed it.
class PhaseLog {
public:
  PhaseLog();
  PhaseLog(const PhaseLog &) = delete;
  PhaseLog &operator=(const PhaseLog &) = delete;
  ~PhaseLog();

  /// This thread's innermost log, or null.
  static PhaseLog *current();

  /// Adds to the phase's total. Any thread may call it.
  void add(std::string_view phase, double milliseconds);
  PhaseTimes times() const;

private:
  PhaseLog *outer_;
  mutable std::mutex mutex_;
  PhaseTimes times_;
};

/// Adds its own lifetime to a phase, less that of the timers nested in it on the same thread. With
/// no log it does nothing.
class PhaseTimer {
public:
  /// `phase` must outlive the timer. A helper thread passes the log of the thread that started it.
  explicit PhaseTimer(std::string_view phase, PhaseLog *log = PhaseLog::current());
  PhaseTimer(const PhaseTimer &) = delete;
  PhaseTimer &operator=(const PhaseTimer &) = delete;
  ~PhaseTimer();

private:
  using Clock = std::chrono::steady_clock;

  std::string_view phase_;
  PhaseLog *log_;
  PhaseTimer *outer_ = nullptr;
  Clock::time_point start_;
  Clock::duration nested_{};
};

/// Returns the result of `action`, which is timed as `phase`.
template <typename Action>
decltype(auto) in_phase(std::string_view phase, const Action &action) {
  PhaseTimer timer(phase);
  return action();
}

} // namespace sartor
