// The allocator for a run's small containers, so that a run in steady state never calls malloc.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace sartor {

/// Keeps a free list for each size class. Not thread-safe, and must outlive its blocks.
class PoolAllocator {
public:
  PoolAllocator() = default;
  PoolAllocator(const PoolAllocator &) = delete;
  PoolAllocator &operator=(const PoolAllocator &) = delete;
  ~PoolAllocator() { clear(); }

  void *take(size_t bytes);
  /// `bytes` must be the size that was passed to `take`.
  void give_back(void *block, size_t bytes) noexcept;

  /// While a `Scope` exists, the `RunVector`s that its thread creates use `pool_allocator`.
  class Scope {
  public:
    explicit Scope(PoolAllocator &pool_allocator);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    PoolAllocator *outer_;
  };
  /// Null outside any scope.
  static PoolAllocator *current();

private:
  void clear();

  /// The head of the free list of each size class. A free block holds the address of the next.
  std::array<void *, 256> free_{};
  size_t owned_bytes_ = 0, live_bytes_ = 0, max_live_bytes_ = 0;
};

// NOLINTBEGIN(readability-identifier-naming): the standard library looks for these names.
/// Uses the `PoolAllocator` that was current when it was constructed, or the heap if there was
/// none.
template <typename T>
struct RunAllocator {
  using value_type = T;

  RunAllocator() = default;
  template <typename Other>
  RunAllocator(const RunAllocator<Other> &other) : home(other.home) {}

  T *allocate(size_t count) {
    return home ? static_cast<T *>(home->take(count * element_bytes))
                : std::allocator<T>().allocate(count);
  }
  void deallocate(T *block, size_t count) noexcept {
    if (home)
      home->give_back(static_cast<void *>(block), count * element_bytes);
    else
      std::allocator<T>().deallocate(block, count);
  }
  bool operator==(const RunAllocator &) const = default;

  static constexpr size_t element_bytes = sizeof(T); // NOLINT(bugprone-sizeof-expression)
  PoolAllocator *home = PoolAllocator::current();
};
// NOLINTEND(readability-identifier-naming)

/// A vector that must not outlive the run in which it is made.
template <typename T>
using RunVector = std::vector<T, RunAllocator<T>>;

} // namespace sartor
