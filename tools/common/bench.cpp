#include "common/commands.h"

#include "common/peak.h"
#include "common/trace.h"
#include "support/message.h"
#include "support/shape/shape.h"

#include <chrono>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

constexpr int warm_up_runs = 2;
constexpr size_t min_runs = 5;
constexpr size_t max_runs = 100000;

class Stopwatch {
public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(fraction * static_cast<double>(samples.size() - 1))];
}

/// The most memory that the process has held, mapped files included; 0 where /proc does not say.
double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:") status >> kilobytes;
  return kilobytes / 1024;
}

/// The time of each kernel, summed within a run. Kernels are in the order of the first run.
class Profile {
public:
  void record(const LaunchRecord &launch) {
    auto entry = kernels_.find(launch.label);
    if (entry == kernels_.end())
      order_.push_back(entry = kernels_.emplace(launch.label, Totals()).first);
    Totals &totals = entry->second;
    totals.milliseconds.resize(runs_ + 1);
    totals.milliseconds.back() += launch.seconds * 1e3;
    totals.operations += static_cast<double>(launch.operations);
    totals.traffic_bytes += static_cast<double>(launch.traffic_bytes);
  }
  void end_run() { ++runs_; }

  nlohmann::ordered_json report(double peak_gflops) const {
    auto kernels = nlohmann::ordered_json::array();
    for (auto entry : order_) {
      const Totals &totals = entry->second;
      double median = quantile(totals.milliseconds, 0.5);
      double nanoseconds = std::max(median * 1e6, 1.0) * static_cast<double>(runs_);
      kernels.push_back({{"kernel", entry->first},
                         {"median_ms", median},
                         {"gflops", totals.operations / nanoseconds},
                         {"gigabytes_per_second", totals.traffic_bytes / nanoseconds}});
      if (peak_gflops > 0)
        kernels.back()["share_of_peak"] = totals.operations / nanoseconds / peak_gflops;
    }
    return kernels;
  }

private:
  struct Totals {
    std::vector<double> milliseconds;
    /// Over all runs.
    double operations = 0, traffic_bytes = 0;
  };
  using Kernels = std::map<std::string, Totals, std::less<>>;
  Kernels kernels_;
  std::vector<Kernels::iterator> order_;
  size_t runs_ = 0;
};

void print_profile(const nlohmann::ordered_json &report) {
  std::cout << "       ms  GFLOP/s     GB/s  of peak  kernel\n";
  for (const auto &kernel : report["kernels"]) {
    auto number = [&](const char *key) { return kernel[key].get<double>(); };
    std::cout << std::setprecision(3) << std::setw(9) << number("median_ms") << std::setprecision(1)
              << std::setw(9) << number("gflops") << std::setw(9) << number("gigabytes_per_second")
              << std::setprecision(0) << std::setw(9)
              << (kernel.contains("share_of_peak")
                      ? message(std::lround(number("share_of_peak") * 100), "%")
                      : "")
              << "  " << kernel["kernel"].get<std::string>() << '\n';
  }
  if (report.contains("peak_gflops"))
    std::cout << "peak     " << report["peak_gflops"].get<double>() << " GFLOP/s\n";
}

void print_report(const nlohmann::ordered_json &report) {
  auto number = [&](const char *key) { return report[key].get<double>(); };
  std::cout << std::fixed;
  if (report.contains("kernels")) print_profile(report);
  std::cout << std::setprecision(3);
  for (const auto &[name, type] : report["inputs"].items())
    std::cout << "input    " << quote(name) << ' ' << type.get<std::string>() << '\n';
  std::cout << "load     " << number("load_ms") << " ms\n";
  if (report.contains("compile_ms")) std::cout << "compile  " << number("compile_ms") << " ms\n";
  std::cout << "first    " << number("first_run_ms") << " ms\n"
            << "run      " << number("median_ms") << " ms (median of " << report["runs"]
            << "; fastest " << number("min_ms") << ", 90% within " << number("p90_ms") << ")\n"
            << "memory   " << std::lround(number("peak_mb")) << " MB at most\n"
            << "threads  " << report["threads"] << '\n';
  if (report.contains("cpu")) std::cout << "cpu      " << report["cpu"].get<std::string>() << '\n';
  if (report.contains("device"))
    std::cout << "device   " << report["device"].get<std::string>() << '\n';
}

} // namespace

nlohmann::ordered_json bench_report(const OpenProgram &open, const RunArguments &arguments,
                                    const NamedValues *given) {
  nlohmann::ordered_json report;
  Profile profile;
  LaunchObserver observer;
  Trace trace;
  if (arguments.profile || !arguments.trace.empty())
    observer = [&](const LaunchRecord &launch) {
      trace.add_launch(launch);
      profile.record(launch);
    };
  Stopwatch stage;
  Program program = open(observer, [&](std::string_view name) {
    report[message(name, "_ms")] = std::exchange(stage, {}).milliseconds();
  });

  NamedValues inputs = given ? *given : gather_inputs(program, arguments);
  auto time_run = [&] {
    program.reset_state(); // Each run then does the same work, and a cache never overflows.
    Stopwatch running;
    in_context(arguments.model, [&] { program.run_values(inputs, arguments.function); });
    double milliseconds = running.milliseconds();
    profile.end_run();
    trace.add_run(milliseconds / 1e3);
    return milliseconds;
  };
  report["first_run_ms"] = time_run();
  for (int i = 1; i < warm_up_runs; ++i) time_run();
  trace.clear();
  std::vector<double> times;
  for (Stopwatch total;
       times.size() < min_runs ||
       (times.size() < max_runs && total.milliseconds() < arguments.seconds * 1e3);)
    times.push_back(time_run());

  if (!arguments.trace.empty()) trace.write(arguments.trace);
  report["inputs"] = nlohmann::ordered_json::object();
  for (const auto &[name, array] : flattened(inputs)) report["inputs"][name] = type_of(array).str();
  report["threads"] = program.threads();
  if (!program.cpu().empty()) report["cpu"] = program.cpu();
  bool is_on_gpu = program.device().starts_with("vulkan");
  for (const DeviceInfo &device : is_on_gpu ? devices() : std::vector<DeviceInfo>())
    if (device.name == program.device())
      report["device"] = message(device.name, " ", device.model, " (", device.kind, ")");
  report["runs"] = times.size();
  report["median_ms"] = quantile(times, 0.5);
  report["min_ms"] = quantile(times, 0);
  report["p90_ms"] = quantile(times, 0.9);
  report["peak_mb"] = peak_megabytes();
  if (arguments.profile) {
    double peak = is_on_gpu ? 0 : measure_peak_gflops(program.threads());
    if (!is_on_gpu) report["peak_gflops"] = peak;
    report["kernels"] = profile.report(peak);
  }
  return report;
}

void bench_program(const OpenProgram &open, const RunArguments &arguments) {
  nlohmann::ordered_json report = bench_report(open, arguments);
  if (arguments.json)
    print_json(report);
  else
    print_report(report);
}

} // namespace sartor::cli
