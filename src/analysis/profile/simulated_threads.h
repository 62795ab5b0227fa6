// Estimates the time of launches on more threads than the machine has, by running each thread's
// work items in turn on the calling thread.
#pragma once

#include "runtime/device/cpu/tile_runner.h"

#include <vector>

namespace sartor::analysis {

/// The assumed cost of starting a launch on `threads` threads and waiting for them all.
double simulated_barrier_seconds(int threads);

/// Takes the thread pool's place in several runs of the same work. In the first runs, each thread
/// does just its own share, which gives the time of each tile. `plan_stealing` replays the pool's
/// rules with those times. In the later runs, each thread does the tiles that it got in that
/// replay, and is timed as a whole. So work that threads repeat, such as packing the same rows, is
/// counted.
class SimulatedThreads final : public TileRunner {
public:
  explicit SimulatedThreads(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }
  void run_on(int count, int64_t tiles, Task task, void *context) override;

  /// Must be called before each run of the program.
  void start_run() { usage_ = {}; }
  /// Call it once. It forgets the threads' times so far.
  void plan_stealing();

  /// What has run since the last `take_usage`.
  struct Usage {
    /// The numbers within the run of the launches on several threads, and their real time.
    size_t first_launch = 0, end_launch = 0;
    double real_seconds = 0;
    /// The most that one launch had.
    int64_t tiles = 0;
    int threads = 0;
  };
  Usage take_usage();
  /// A launch's barrier, and the time of its slowest thread. A thread's time is its median over the
  /// runs, which leaves out this machine's interruptions.
  double simulated_seconds(size_t launch) const;

private:
  struct Chunk {
    TileRange tiles;
    /// The least of its times.
    double seconds;
  };
  /// One launch on several threads.
  struct Schedule {
    Schedule(int threads, int64_t tiles) : tiles(tiles), chunks(threads), seconds(threads) {}

    int64_t tiles;
    /// For each thread, what it runs. Without stealing, the chunks are in the order of their tiles.
    std::vector<std::vector<Chunk>> chunks;
    /// For each thread, its time in each run.
    std::vector<std::vector<double>> seconds;
  };

  static Schedule without_stealing(int threads, int64_t tiles);
  static Schedule with_stealing(const Schedule &timed);

  int threads_;
  /// In the order of a run.
  std::vector<Schedule> schedules_;
  Usage usage_;
};

} // namespace sartor::analysis
