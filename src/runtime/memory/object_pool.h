// Reuses per-run objects, such as executors, across runs and threads.
#pragma once

#include "support/platform/fork_safety.h"

#include <vector>

namespace sartor {

/// A thread-safe pool of per-run objects. A `Lease` returns its object to the pool when destroyed.
/// The pool must outlive its leases.
template <typename T>
class ObjectPool {
  struct PutBack {
    ObjectPool *object_pool;
    void operator()(T *object) const {
      std::scoped_lock lock(brief_mutex(object_pool));
      object_pool->idle_.emplace_back(object);
    }
  };

public:
  using Lease = std::unique_ptr<T, PutBack>;

  /// Takes an idle object as its last user left it, or constructs one from `arguments` if there is
  /// none.
  template <typename... Arguments>
  Lease borrow(Arguments &&...arguments) {
    {
      std::scoped_lock lock(brief_mutex(this));
      if (!idle_.empty()) {
        Lease lease(idle_.back().release(), {this});
        idle_.pop_back();
        return lease;
      }
      idle_.reserve(++made_); // So that returning an object cannot throw.
    }
    return {new T(std::forward<Arguments>(arguments)...), {this}};
  }

private:
  std::vector<std::unique_ptr<T>> idle_;
  size_t made_ = 0;
};

} // namespace sartor
