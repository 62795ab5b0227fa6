#include "support/io/truncation_guard.h"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <sys/mman.h>

namespace sartor {

/// A node of a list that the signal handler walks without a lock, so nodes are reused, not freed.
struct GuardedRange {
  std::atomic<bool> in_use = true, faulted = false;
  std::atomic<const char *> start = nullptr;
  std::atomic<size_t> size = 0;
  GuardedRange *next = nullptr;
};

namespace {

std::atomic<GuardedRange *> guarded_ranges = nullptr;
struct sigaction earlier_bus_action;

bool replace_with_zeros(const void *address) {
  for (GuardedRange *range = guarded_ranges; range; range = range->next) {
    const char *start = range->start;
    size_t size = range->size;
    if (!start || start != range->start ||
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) >= size)
      continue;
    range->faulted = true;
    int error = errno;
    void *zeros = mmap(const_cast<char *>(start), size, PROT_READ,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    errno = error;
    return zeros != MAP_FAILED;
  }
  return false;
}

void handle_bus_error(int signal, siginfo_t *info, void *context) {
  if (info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr)) return;
  const struct sigaction &earlier = earlier_bus_action;
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier, nullptr);
    raise(signal);
  } else if (earlier.sa_flags & SA_SIGINFO) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

class BusErrorHandler {
public:
  BusErrorHandler() {
    struct sigaction action{};
    action.sa_sigaction = handle_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &earlier_bus_action);
  }
  BusErrorHandler(const BusErrorHandler &) = delete;
  BusErrorHandler &operator=(const BusErrorHandler &) = delete;
  /// The library may be unloaded while the process goes on.
  ~BusErrorHandler() {
    if (struct sigaction now{};
        sigaction(SIGBUS, nullptr, &now) == 0 && now.sa_sigaction == handle_bus_error)
      sigaction(SIGBUS, &earlier_bus_action, nullptr);
  }
};

GuardedRange &unused_range() {
  for (GuardedRange *range = guarded_ranges; range; range = range->next)
    if (!range->in_use.exchange(true)) return *range;
  auto *range = new GuardedRange{.next = guarded_ranges};
  while (!guarded_ranges.compare_exchange_weak(range->next, range)) {
  }
  return *range;
}

} // namespace

TruncationGuard::TruncationGuard(std::string_view mapping) : range_(unused_range()) {
  static BusErrorHandler handler;
  range_.faulted = false;
  range_.size = mapping.size();
  range_.start = mapping.data();
}

TruncationGuard::~TruncationGuard() {
  range_.start = nullptr;
  range_.in_use = false;
}

bool TruncationGuard::has_faulted() const { return range_.faulted; }

} // namespace sartor
