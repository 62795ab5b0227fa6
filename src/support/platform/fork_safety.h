// Makes locks and threads safe across `fork`. A forked child has only one thread, but inherits the
// mutexes that other threads held, and the handles of threads that no longer exist.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace sartor {

/// A mutex for short critical sections, which `fork` waits for. The address `owner` picks one of a
/// few global mutexes. So while holding one, do not take another or destroy an array, which may
/// unmap a file.
std::mutex &brief_mutex(const void *owner);

/// While a `ForkDelay` exists, `fork` blocks. The owning thread must not wait for anything that a
/// forking thread may hold.
class ForkDelay {
public:
  ForkDelay();

private:
  struct End {
    void operator()(const void *) const;
  };
  std::unique_ptr<const void, End> held_;
};

/// How many forks lie between the first process and this one.
uint64_t fork_depth();

/// Holds a value that cannot survive `fork`, such as a thread pool or a long-held mutex. A forked
/// child leaks its copy and creates a new one.
template <typename T>
class PerProcess {
public:
  using Make = std::function<std::unique_ptr<T>()>;

  explicit PerProcess(Make make = [] { return std::make_unique<T>(); }) : make_(std::move(make)) {}
  PerProcess(const PerProcess &) = delete;
  PerProcess &operator=(const PerProcess &) = delete;
  ~PerProcess() {
    if (exists()) delete value_;
  }

  /// Makes the value on its first use in this process. Thread-safe. `make` runs under a
  /// `brief_mutex`, so it must not take one.
  T &get() {
    if (exists()) return *value_;
    std::scoped_lock lock(brief_mutex(this));
    if (!exists()) {
      value_ = make_().release();
      depth_.store(fork_depth(), std::memory_order_release);
    }
    return *value_;
  }

  /// Whether this process has made the value.
  bool exists() const { return depth_.load(std::memory_order_acquire) == fork_depth(); }

private:
  Make make_;
  T *value_ = nullptr;
  std::atomic<uint64_t> depth_ = UINT64_MAX;
};

} // namespace sartor
