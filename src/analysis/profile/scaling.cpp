#include "analysis/profile/scaling.h"

#include "analysis/profile/simulated_threads.h"
#include "analysis/profile/stopwatch.h"

#include <deque>
#include <map>

namespace sartor::analysis {
namespace {

// The first of these also touches the threads' scratch memory for the first time.
constexpr int runs_without_stealing = 3;
constexpr int min_simulated_rounds = 5, max_simulated_rounds = 100;

/// The simulated runs at one number of threads.
class SimulatedSeries {
public:
  SimulatedSeries(const ObservedRun &run, int threads) : run_(run), threads_(threads) {
    for (int i = 0; i < runs_without_stealing; ++i) add_run();
    threads_.plan_stealing();
    serial_ms_.clear();
    for (auto &[label, kernel] : kernels_) kernel.ms.clear();
  }

  void add_run() {
    TileRunnerOverride simulating(threads_);
    threads_.start_run();
    for (auto &[label, kernel] : kernels_) kernel.launches.clear();
    double accounted_ms = 0;
    double run_ms = run_([&](const LaunchRecord &launch) {
      Stopwatch recording;
      record(launch);
      accounted_ms += launch.seconds * 1e3 + recording.milliseconds();
    });
    serial_ms_.push_back(std::max(run_ms - accounted_ms, 0.0));
  }

  SimulatedRun compared_with(const SimulatedSeries &one_thread) const {
    int threads = threads_.threads();
    double serial_ms = quantile(serial_ms_, 0.5);
    SimulatedRun result{threads,
                        simulated_barrier_seconds(threads) * 1e6,
                        quantile(one_thread.serial_ms_, 0.5),
                        serial_ms,
                        serial_ms,
                        {}};
    for (const std::string &label : order_) {
      const Samples &kernel = kernels_.at(label);
      result.kernels.push_back({label, kernel.description, one_thread.median_ms(label),
                                median_ms(label), kernel.work_items, kernel.threads});
      result.one_thread_ms += result.kernels.back().one_thread_ms;
      result.ms += result.kernels.back().ms;
    }
    return result;
  }

private:
  struct Samples {
    KernelDescription description;
    /// For each run, its time on the calling thread alone.
    std::vector<double> ms = {};
    /// Its launches on several threads, in the last run.
    std::vector<size_t> launches = {};
    int64_t work_items = 1;
    int threads = 1;
  };

  void record(const LaunchRecord &launch) {
    auto entry = kernels_.find(launch.label);
    if (entry == kernels_.end())
      entry = kernels_.emplace(order_.emplace_back(launch.label), Samples{describe_launch(launch)})
                  .first;
    Samples &kernel = entry->second;
    SimulatedThreads::Usage usage = threads_.take_usage();
    kernel.ms.resize(serial_ms_.size() + 1);
    kernel.ms.back() += (launch.seconds - usage.real_seconds) * 1e3;
    for (size_t number = usage.first_launch; number < usage.end_launch; ++number)
      kernel.launches.push_back(number);
    kernel.work_items = std::max(kernel.work_items, usage.tiles);
    kernel.threads = std::max(kernel.threads, usage.threads);
  }

  double median_ms(const std::string &label) const {
    auto entry = kernels_.find(label);
    if (entry == kernels_.end() || entry->second.ms.empty()) return 0;
    double ms = quantile(entry->second.ms, 0.5);
    for (size_t launch : entry->second.launches) ms += threads_.simulated_seconds(launch) * 1e3;
    return ms;
  }

  const ObservedRun &run_;
  SimulatedThreads threads_;
  std::map<std::string, Samples, std::less<>> kernels_;
  std::vector<std::string> order_;
  /// For each run.
  std::vector<double> serial_ms_;
};

} // namespace

std::vector<SimulatedRun> simulate_scaling(const ObservedRun &run,
                                           const std::vector<int> &thread_counts, double seconds) {
  SimulatedSeries one_thread(run, 1);
  std::deque<SimulatedSeries> all;
  for (int threads : thread_counts) all.emplace_back(run, threads);
  // Taking turns exposes all counts alike to changes in the machine's speed.
  Stopwatch total;
  for (int round = 0;
       round < min_simulated_rounds || (round < max_simulated_rounds && total.seconds() < seconds);
       ++round) {
    one_thread.add_run();
    for (SimulatedSeries &series : all) series.add_run();
  }
  std::vector<SimulatedRun> results;
  results.reserve(all.size());
  for (const SimulatedSeries &series : all) results.push_back(series.compared_with(one_thread));
  return results;
}

} // namespace sartor::analysis
