#include "runtime/device/cpu/row_split.h"

#include "support/integer.h"

#include <algorithm>
#include <cmath>

namespace sartor {
namespace {

// Reading a panel from the shared cache takes as long as multiplying this many rows by it. The two
// overlap in part.
constexpr double rows_per_panel_read = 10;
// The estimate is rough, and smaller blocks read the weights more often.
constexpr double min_gain_of_more_blocks = 1.03;

/// The time of the slowest thread, in units of one row's work on one panel.
double slowest_thread_time(const RowSplitProblem &problem, int64_t blocks, int threads) {
  int64_t panels = problem.panels, all_blocks = problem.matrices * blocks;
  int64_t items = ceil_divide(all_blocks * panels, threads);
  int64_t own_blocks = ceil_divide(items, panels);
  bool is_aligned = threads % all_blocks == 0 || all_blocks % threads == 0 || panels % items == 0;
  int64_t touched_blocks = is_aligned ? own_blocks : ceil_divide(items - 1, panels) + 1;

  int64_t units = problem.tile_rows.allow_equal_blocks(problem.rows, blocks) != 0
                      ? problem.rows
                      : ceil_divide(problem.rows, problem.tile_rows.max);
  double rows = static_cast<double>(ceil_divide(own_blocks * units, blocks)) /
                static_cast<double>(own_blocks * units) * static_cast<double>(problem.rows);
  return static_cast<double>(items) *
             (std::hypot(rows, rows_per_panel_read) + problem.tile_setup_cost) +
         static_cast<double>(touched_blocks) * rows * problem.row_setup_cost;
}

} // namespace

int64_t RowSplitProblem::best_blocks(int threads) const {
  // Within this range, some count gives all threads the same number of work items.
  int64_t max_blocks = std::min(min_blocks + threads, ceil_divide(rows, tile_rows.max));
  int64_t best = min_blocks;
  double best_time = slowest_thread_time(*this, best, threads) / min_gain_of_more_blocks;
  for (int64_t blocks = min_blocks + 1; blocks <= max_blocks; ++blocks)
    if (double time = slowest_thread_time(*this, blocks, threads); time < best_time) {
      best = blocks;
      best_time = time;
    }
  return best;
}

} // namespace sartor
