#pragma once

#include "support/platform/fork_safety.h"

#include <vector>

namespace sartor {

/// Objects that each serve one run at a time, and wait here between runs.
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

  /// Where none is idle, makes one from `arguments`.
  template <typename... Arguments>
  Lease borrow(Arguments &&...arguments) {
    {
      std::scoped_lock lock(brief_mutex(this));
      if (!idle_.empty()) {
        Lease lease(idle_.back().release(), {this});
        idle_.pop_back();
        return lease;
      }
      idle_.reserve(++made_); // So that putting one back cannot fail.
    }
    return {new T(std::forward<Arguments>(arguments)...), {this}};
  }

private:
  std::vector<std::unique_ptr<T>> idle_;
  size_t made_ = 0;
};

} // namespace sartor
