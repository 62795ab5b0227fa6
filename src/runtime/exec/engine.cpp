#include "runtime/exec/engine.h"

#include <atomic>
#include <ctime>

namespace sartor {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;

} // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  thread_local int64_t next_milliseconds = 0;
  void (*check)() = interrupt_check;
  if (!check) return;
  // The precise clock would cost a short iteration a tenth of its time.
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (milliseconds < next_milliseconds) return;
  next_milliseconds = milliseconds + 100;
  check();
}

} // namespace sartor
