#include "support/phase_timer.h"

#include <algorithm>
#include <utility>

namespace sartor {
namespace {

thread_local PhaseLog *innermost_phase_log = nullptr;
thread_local PhaseTimer *innermost_phase_timer = nullptr;

} // namespace

PhaseLog::PhaseLog() : outer_(std::exchange(innermost_phase_log, this)) {}

PhaseLog::~PhaseLog() { innermost_phase_log = outer_; }

PhaseLog *PhaseLog::current() { return innermost_phase_log; }

void PhaseLog::add(std::string_view phase, double milliseconds) {
  std::scoped_lock lock(mutex_);
  auto entry = std::ranges::find(times_, phase, &PhaseTimes::value_type::first);
  if (entry == times_.end())
    times_.emplace_back(phase, milliseconds);
  else
    entry->second += milliseconds;
}

PhaseTimes PhaseLog::times() const {
  std::scoped_lock lock(mutex_);
  return times_;
}

PhaseTimer::PhaseTimer(std::string_view phase, PhaseLog *log) : phase_(phase), log_(log) {
  if (!log_) return;
  outer_ = std::exchange(innermost_phase_timer, this);
  start_ = Clock::now();
}

PhaseTimer::~PhaseTimer() {
  if (!log_) return;
  Clock::duration elapsed = Clock::now() - start_;
  innermost_phase_timer = outer_;
  if (outer_) outer_->nested_ += elapsed;
  log_->add(phase_, std::chrono::duration<double, std::milli>(elapsed - nested_).count());
}

} // namespace sartor
