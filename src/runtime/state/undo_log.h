#pragma once

#include "runtime/memory/pool_allocator.h"

#include <span>

namespace sartor {

/// What a run has changed in place. Unless `forget` is called, its end puts all of that back.
class UndoLog {
public:
  UndoLog() = default;
  UndoLog(const UndoLog &) = delete;
  UndoLog &operator=(const UndoLog &) = delete;
  ~UndoLog();

  void preserve(std::span<std::byte> bytes);
  void forget() { entries_.clear(); }

private:
  struct Entry {
    std::span<std::byte> place;
    /// Empty for zeros, which is what a cache holds where it has yet to grow.
    RunVector<std::byte> before;
  };

  RunVector<Entry> entries_;
};

} // namespace sartor
