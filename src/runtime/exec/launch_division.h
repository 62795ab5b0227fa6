// Decides how many threads a CPU launch uses, and into how many tiles it is cut for them.
#pragma once

#include "runtime/device/cpu/row_split.h"
#include "runtime/device/cpu/tile_runner.h"
#include "runtime/exec/size_values.h"

#include <map>

namespace sartor {

/// How many threads work of about `cycles` repays.
inline int64_t useful_threads(int64_t cycles) {
  // With fewer cycles of work than this, another core costs more than it saves.
  constexpr int64_t min_cycles_per_thread = 2000;
  return cycles / min_cycles_per_thread;
}

struct LaunchDivision {
  int threads = 1;
  int64_t tiles = 0;
  /// See `ScratchHeader::row_blocks`.
  int64_t row_blocks = -1;
  /// Whether many threads read the same weights, each for so few rows that they would all wait
  /// for one core's stream from memory.
  bool waits_for_weights = false;

  TileRange tiles_of(int thread) const { return own_tiles(tiles, thread, threads); }
};

class LaunchDivider {
public:
  /// Gives a launch no more threads than it has tiles, or than its cost repays. It allocates only
  /// the first time that it sees a launch with a number of threads.
  LaunchDivision divide(const plan::Launch &launch, SizeValues &sizes, TileRunner &runner);

private:
  struct Choice {
    RowSplitProblem problem;
    int64_t blocks;
  };

  /// The last choice for each launch and number of threads, since the search takes microseconds.
  std::map<std::pair<const plan::Launch *, int>, Choice> choices_;
};

} // namespace sartor
