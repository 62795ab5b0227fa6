#include "analysis/profile/simulated_threads.h"

#include "analysis/profile/stopwatch.h"

#include <cmath>
#include <queue>
#include <utility>

namespace sartor::analysis {
namespace {

// A launch passes several cache lines between cores in turn, at about 0.1 us each, and more cores
// lie further apart.
constexpr double barrier_seconds_per_doubling = 0.5e-6;

} // namespace

double simulated_barrier_seconds(int threads) {
  return barrier_seconds_per_doubling * std::log2(threads);
}

SimulatedThreads::Schedule SimulatedThreads::without_stealing(int threads, int64_t tiles) {
  Schedule schedule(threads, tiles);
  std::vector<TileShare> shares(threads);
  TileShare::deal(shares, tiles);
  for (int thread = 0; thread < threads; ++thread)
    for (TileRange chunk = shares[thread].take(); !chunk.empty(); chunk = shares[thread].take())
      schedule.chunks[thread].push_back({chunk, INFINITY});
  return schedule;
}

SimulatedThreads::Schedule SimulatedThreads::with_stealing(const Schedule &timed) {
  // A share is cut into the same chunks, whichever threads take them.
  std::vector<Chunk> all;
  for (const std::vector<Chunk> &own : timed.chunks) all.insert(all.end(), own.begin(), own.end());

  auto threads = static_cast<int>(timed.chunks.size());
  Schedule schedule(threads, timed.tiles);
  std::vector<TileShare> shares(threads);
  TileShare::deal(shares, timed.tiles);
  std::vector<TileCursor> cursors;
  using FreeThread = std::pair<double, int>;
  std::priority_queue<FreeThread, std::vector<FreeThread>, std::greater<>> by_time;
  for (int thread = 0; thread < threads; ++thread) {
    cursors.emplace_back(shares, thread);
    by_time.emplace(0, thread);
  }
  while (!by_time.empty()) {
    auto [time, thread] = by_time.top();
    by_time.pop();
    TileRange tiles = cursors[thread].take();
    if (tiles.empty()) continue;
    const Chunk &chunk = *std::ranges::lower_bound(
        all, tiles.first, {}, [](const Chunk &each) { return each.tiles.first; });
    schedule.chunks[thread].push_back(chunk);
    by_time.emplace(time + chunk.seconds, thread);
  }
  return schedule;
}

void SimulatedThreads::plan_stealing() {
  for (Schedule &schedule : schedules_) schedule = with_stealing(schedule);
}

void SimulatedThreads::run_on(int count, int64_t tiles, Task task, void *context) {
  usage_.tiles = std::max(usage_.tiles, tiles);
  usage_.threads = std::max(usage_.threads, count);
  if (count == 1) return task(context, 0, 0, tiles, true);

  Stopwatch whole;
  size_t launch = usage_.end_launch++;
  if (launch == schedules_.size()) schedules_.push_back(without_stealing(count, tiles));
  Schedule &schedule = schedules_[launch];
  // A model that draws random numbers may not repeat its sizes.
  if (schedule.tiles != tiles || std::ssize(schedule.chunks) != count)
    schedule = without_stealing(count, tiles);
  for (int thread = 0; thread < count; ++thread) {
    double seconds = 0;
    Stopwatch own;
    for (bool is_first = true; Chunk &chunk : schedule.chunks[thread]) {
      task(context, thread, chunk.tiles.first, chunk.tiles.end, std::exchange(is_first, false));
      double start = std::exchange(seconds, own.seconds());
      chunk.seconds = std::min(chunk.seconds, seconds - start);
    }
    schedule.seconds[thread].push_back(seconds);
  }
  usage_.real_seconds += whole.seconds();
}

SimulatedThreads::Usage SimulatedThreads::take_usage() {
  return std::exchange(usage_, {usage_.end_launch, usage_.end_launch});
}

double SimulatedThreads::simulated_seconds(size_t launch) const {
  const std::vector<std::vector<double>> &threads = schedules_[launch].seconds;
  double slowest = 0;
  for (const std::vector<double> &times : threads)
    slowest = std::max(slowest, quantile(times, 0.5));
  return slowest + simulated_barrier_seconds(static_cast<int>(threads.size()));
}

} // namespace sartor::analysis
