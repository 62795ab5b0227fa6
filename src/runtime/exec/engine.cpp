#include "runtime/exec/engine.h"

#include <atomic>
#include <chrono>

namespace sartor {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;

} // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next;
  void (*check)() = interrupt_check;
  if (!check || Clock::now() < next) return;
  next = Clock::now() + std::chrono::milliseconds(100);
  check();
}

} // namespace sartor
