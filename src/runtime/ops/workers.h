// Shares a runtime op's work among the program's threads.
#pragma once

#include "runtime/device/cpu/tile_runner.h"
#include "runtime/memory/pool_allocator.h"
#include "support/integer.h"

#include <algorithm>

namespace sartor {

/// A thread pool, or by default only the calling thread. Work that is given to it must neither
/// throw nor allocate, and its result must not depend on how it is divided.
class Workers {
public:
  Workers() = default;
  explicit Workers(TileRunner &pool) : pool_(pool.threads() > 1 ? &pool : nullptr) {}

  int threads() const { return pool_ ? pool_->threads() : 1; }

  /// These workers, or only the caller if work of about `cycles` would not repay the hand-off.
  Workers worth(int64_t cycles) const { return cycles < min_shared_cycles ? Workers() : *this; }

  /// Calls `work(item)` for each item from 0 to `count`.
  template <typename Work>
  void for_each(int64_t count, Work work) const {
    run(count, [&](int, int64_t first, int64_t end) {
      for (int64_t item = first; item < end; ++item) work(item);
    });
  }

  /// Calls `work(first, end)` for ranges that cover `count` items of about `item_cycles` each.
  template <typename Work>
  void for_ranges(int64_t count, int64_t item_cycles, Work work) const {
    Workers sharing = worth(count * item_cycles);
    if (!sharing.pool_) return work(int64_t{0}, count);
    int64_t grain = ceil_divide(min_range_cycles, item_cycles);
    sharing.run(ceil_divide(count, grain), [&](int, int64_t first, int64_t end) {
      work(first * grain, std::min(end * grain, count));
    });
  }

  /// Calls `solve(workspace, index, workers)` for `count` independent problems, such as rows, of
  /// about `cycles` each. Either threads take whole problems, or if there are few and they are
  /// large, the caller takes them in turn and `solve` gets the threads. `make_workspace` runs on
  /// the calling thread, and may allocate and throw.
  template <typename MakeWorkspace, typename Solve>
  void for_problems(int64_t count, int64_t cycles, MakeWorkspace make_workspace,
                    Solve solve) const {
    bool splits = count == 1 || (4 * count <= threads() && cycles >= threads() * min_shared_cycles);
    Workers outer = splits ? Workers() : worth(count * cycles);
    Workers inner = splits ? worth(cycles) : Workers();
    RunVector<decltype(make_workspace())> workspaces;
    int64_t slots = std::min<int64_t>(count, outer.threads());
    workspaces.reserve(slots);
    for (int64_t slot = 0; slot < slots; ++slot) workspaces.push_back(make_workspace());
    outer.run(count, [&](int thread, int64_t first, int64_t end) {
      for (int64_t index = first; index < end; ++index)
        solve(workspaces[slots == count ? index : thread], index, inner);
    });
  }

private:
  /// Higher than a kernel's limit, since the workers may be asleep after an op's serial parts.
  static constexpr int64_t min_shared_cycles = 50000;
  static constexpr int64_t min_range_cycles = 5000;

  template <typename Work>
  void run(int64_t count, Work work) const {
    if (!pool_) return work(0, 0, count);
    TileRunner::Task task = [](void *context, int thread, int64_t first, int64_t end, bool) {
      (*static_cast<Work *>(context))(thread, first, end);
    };
    pool_->run(count, task, &work);
  }

  TileRunner *pool_ = nullptr;
};

} // namespace sartor
