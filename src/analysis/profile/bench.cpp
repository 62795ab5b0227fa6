#include "analysis/profile/bench.h"

#include "analysis/profile/peak.h"
#include "analysis/profile/stopwatch.h"
#include "analysis/profile/trace.h"
#include "support/message.h"
#include "support/platform/resident_memory.h"

#include <utility>

namespace sartor::analysis {
namespace {

constexpr int warm_up_runs = 2;
constexpr size_t min_runs = 5;
constexpr size_t max_runs = 100000;

/// The time of each kernel, summed within a run. Kernels are in the order of the first run.
class Profile {
public:
  void record(const LaunchRecord &launch) {
    auto entry = kernels_.find(launch.label);
    if (entry == kernels_.end())
      order_.push_back(entry =
                           kernels_.emplace(launch.label, Totals{describe_launch(launch)}).first);
    Totals &totals = entry->second;
    totals.milliseconds.resize(runs_ + 1);
    totals.milliseconds.back() += launch.seconds * 1e3;
    totals.operations += static_cast<double>(launch.operations);
    totals.traffic_bytes += static_cast<double>(launch.traffic_bytes);
  }
  void end_run() { ++runs_; }
  /// Forgets the runs so far. It keeps the descriptions, which take time to make.
  void restart() {
    for (auto &[label, totals] : kernels_) totals = {std::move(totals.description)};
    runs_ = 0;
  }

  std::vector<KernelTiming> timings() const {
    std::vector<KernelTiming> kernels;
    for (auto entry : order_) {
      const Totals &totals = entry->second;
      if (totals.milliseconds.empty()) continue; // It ran only in the warm-up.
      double median = quantile(totals.milliseconds, 0.5);
      double nanoseconds = std::max(median * 1e6, 1.0) * static_cast<double>(runs_);
      kernels.push_back({entry->first, totals.description, median, totals.operations / nanoseconds,
                         totals.traffic_bytes / nanoseconds});
    }
    return kernels;
  }

private:
  struct Totals {
    KernelDescription description;
    std::vector<double> milliseconds = {};
    /// Over all runs.
    double operations = 0, traffic_bytes = 0;
  };
  using Kernels = std::map<std::string, Totals, std::less<>>;
  Kernels kernels_;
  std::vector<Kernels::iterator> order_;
  size_t runs_ = 0;
};

void summarize_runs(const Program &program, const std::vector<double> &times, Benchmark &report) {
  report.threads = program.threads();
  report.cpu = program.cpu();
  bool is_on_gpu = program.device().starts_with("vulkan");
  for (const DeviceInfo &device : is_on_gpu ? devices() : std::vector<DeviceInfo>())
    if (device.name == program.device())
      report.gpu = message(device.name, " ", device.model, " (", device.kind, ")");
  report.runs = times.size();
  report.median_ms = quantile(times, 0.5);
  report.min_ms = quantile(times, 0);
  report.p90_ms = quantile(times, 0.9);
  report.peak_mb = peak_megabytes();
}

} // namespace

Benchmark benchmark(const OpenProgram &open,
                    const std::function<NamedValues(const Program &)> &inputs_for,
                    const BenchOptions &options) {
  Benchmark report;
  Profile profile;
  Trace trace;
  LaunchObserver listener, observer;
  if (options.profile || !options.trace.empty())
    listener = [&](const LaunchRecord &launch) {
      trace.add_launch(launch);
      profile.record(launch);
    };
  if (listener || !options.simulated_threads.empty())
    observer = [&](const LaunchRecord &launch) {
      if (listener) listener(launch);
    };
  PhaseLog phases;
  Stopwatch stage;
  Program program = open(observer, [&](std::string_view name) {
    report.laps.emplace_back(name, std::exchange(stage, {}).milliseconds());
  });

  if (!options.simulated_threads.empty() && program.device() != "cpu")
    fail("simulating threads needs the device \"cpu\", got ", quote(program.device()));
  report.inputs = inputs_for(program);
  auto run_once = [&] {
    program.reset_state(); // Each run then does the same work, and a cache never overflows.
    Stopwatch running;
    in_context(options.model, [&] { program.run_values(report.inputs, options.function); });
    return running.milliseconds();
  };
  auto time_run = [&] {
    double milliseconds = run_once();
    profile.end_run();
    trace.add_run(milliseconds / 1e3);
    return milliseconds;
  };
  report.first_run_ms = time_run();
  report.phases = phases.times();
  for (int i = 1; i < warm_up_runs; ++i) time_run();
  trace.clear();
  profile.restart();
  std::vector<double> times;
  for (Stopwatch total; times.size() < min_runs ||
                        (times.size() < max_runs && total.milliseconds() < options.seconds * 1e3);)
    times.push_back(time_run());

  if (!options.trace.empty()) trace.write(options.trace);
  summarize_runs(program, times, report);
  if (options.profile) {
    report.kernels = profile.timings();
    if (report.gpu.empty()) report.peak_gflops = measure_peak_gflops(program.threads());
  }
  auto observed_run = [&](const LaunchObserver &simulation) {
    listener = simulation;
    return run_once();
  };
  if (!options.simulated_threads.empty())
    report.simulation = simulate_scaling(observed_run, options.simulated_threads, options.seconds);
  return report;
}

} // namespace sartor::analysis
