#include "support/platform/fork_safety.h"

#include "support/platform/memory.h"

#include <array>
#include <pthread.h>
#include <thread>

namespace sartor {
namespace {

struct alignas(cache_line_bytes) Stripe {
  std::mutex mutex;
};

constinit std::array<Stripe, 31> stripes;
constinit std::atomic<uint64_t> depth = 0;

constinit std::atomic<int> fork_delays = 0;
constinit std::mutex delays_gate;

void lock_all() {
  delays_gate.lock();
  while (fork_delays > 0) std::this_thread::yield();
  for (Stripe &stripe : stripes) stripe.mutex.lock();
}

void unlock_all() {
  for (Stripe &stripe : stripes) stripe.mutex.unlock();
  delays_gate.unlock();
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(lock_all, unlock_all, [] {
    ++depth;
    unlock_all();
  });
}

} // namespace

std::mutex &brief_mutex(const void *owner) {
  return stripes[reinterpret_cast<uintptr_t>(owner) % stripes.size()].mutex;
}

ForkDelay::ForkDelay() : held_(&fork_delays) {
  std::scoped_lock lock(delays_gate);
  ++fork_delays;
}

void ForkDelay::End::operator()(const void *) const { --fork_delays; }

uint64_t fork_depth() { return depth.load(std::memory_order_relaxed); }

} // namespace sartor
