#include "runtime/exec/launch_division.h"

namespace sartor {
namespace {

// With this many tiles each, threads finish within a few percent of each other.
constexpr int64_t ample_tiles_per_thread = 16;
// For `waits_for_weights`: the threads that share each panel, and the rows that each multiplies.
constexpr int64_t min_waiting_blocks = 3, max_waiting_block_rows = 16;

} // namespace

LaunchDivision LaunchDivider::divide(const plan::Launch &launch, SizeValues &sizes,
                                     TileRunner &runner) {
  LaunchDivision division{.tiles = sizes[launch.tiles_size()]};
  const plan::RowSplit *split = launch.row_split();
  int64_t useful = useful_threads(sizes[launch.cost_size()]);
  if (useful < 2 || division.tiles < (split ? 1 : 2)) return division;
  auto threads = static_cast<int>(std::min<int64_t>(useful, runner.fair_threads()));

  if (split && threads > 1 && division.tiles < ample_tiles_per_thread * threads) {
    int64_t min_blocks = sizes[split->blocks_size()], panels = sizes[split->panels_size()];
    RowSplitProblem problem{division.tiles / (min_blocks * panels),
                            sizes[split->rows_size()],
                            min_blocks,
                            panels,
                            {split->min_tile_rows(), split->max_tile_rows()},
                            split->row_setup_cost(),
                            split->tile_setup_cost()};
    Choice &choice = choices_[{&launch, threads}];
    if (choice.problem != problem) choice = {problem, problem.best_blocks(threads)};
    division.row_blocks = choice.blocks;
    division.waits_for_weights = choice.blocks >= min_waiting_blocks &&
                                 threads >= min_waiting_blocks * panels &&
                                 problem.rows <= choice.blocks * max_waiting_block_rows;
    division.tiles = problem.matrices * choice.blocks * panels;
  }
  division.threads = static_cast<int>(std::min<int64_t>(threads, division.tiles));
  return division;
}

} // namespace sartor
