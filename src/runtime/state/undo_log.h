// Rolls back a failed run's in-place updates of variables.
#pragma once

#include "runtime/memory/pool_allocator.h"

#include <span>

namespace sartor {

/// Saves bytes before a run changes them. The destructor restores them, unless `forget` was called.
class UndoLog {
public:
  UndoLog() = default;
  UndoLog(const UndoLog &) = delete;
  UndoLog &operator=(const UndoLog &) = delete;
  ~UndoLog();

  /// Saves a copy of `bytes`, which must outlive the log.
  void preserve(std::span<std::byte> bytes);
  void forget() { entries_.clear(); }

private:
  struct Entry {
    std::span<std::byte> place;
    /// Empty if the bytes were all zero, as in the unused part of a KV cache.
    RunVector<std::byte> before;
  };

  RunVector<Entry> entries_;
};

} // namespace sartor
