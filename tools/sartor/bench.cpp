#include "commands.h"

#include "base/message.h"
#include "base/shape.h"

#include <chrono>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

constexpr int warm_up_runs = 2;
constexpr size_t least_runs = 5;
constexpr size_t most_runs = 100000;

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

/// The times of each kernel, summed within a run, in the order of the first run.
class Profile {
public:
  void record(std::string_view label, double seconds) {
    auto entry = times_.find(label);
    if (entry == times_.end())
      order_.push_back(entry = times_.emplace(label, std::vector<double>()).first);
    entry->second.resize(runs_ + 1);
    entry->second.back() += seconds * 1e3;
  }
  void end_run() { ++runs_; }

  nlohmann::ordered_json report() const {
    auto kernels = nlohmann::ordered_json::array();
    for (auto entry : order_)
      kernels.push_back({{"kernel", entry->first}, {"median_ms", quantile(entry->second, 0.5)}});
    return kernels;
  }

private:
  using Times = std::map<std::string, std::vector<double>, std::less<>>;
  Times times_;
  std::vector<Times::iterator> order_;
  size_t runs_ = 0;
};

void print_report(const nlohmann::ordered_json &report) {
  auto number = [&](const char *key) { return report[key].get<double>(); };
  std::cout << std::fixed << std::setprecision(3);
  for (const auto &kernel : report.value("kernels", nlohmann::ordered_json::array()))
    std::cout << std::setw(9) << kernel["median_ms"].get<double>() << " ms  "
              << kernel["kernel"].get<std::string>() << '\n';
  for (const auto &[name, type] : report["inputs"].items())
    std::cout << "input    " << quote(name) << ' ' << type.get<std::string>() << '\n';
  std::cout << "load     " << number("load_ms") << " ms\n"
            << "compile  " << number("compile_ms") << " ms\n"
            << "run      " << number("median_ms") << " ms (median of " << report["runs"]
            << "; fastest " << number("min_ms") << ", 90% within " << number("p90_ms") << ")\n"
            << "threads  " << report["threads"] << '\n';
}

} // namespace

void bench_command(const BenchArguments &arguments) {
  nlohmann::ordered_json report;
  Stopwatch loading;
  Graph graph = load(arguments.model);
  report["load_ms"] = loading.milliseconds();

  Profile profile;
  LaunchObserver observer;
  if (arguments.profile)
    observer = [&](std::string_view label, double seconds) { profile.record(label, seconds); };
  Stopwatch compiling;
  Program program = compile_model(graph, arguments, observer);
  report["compile_ms"] = compiling.milliseconds();

  NamedValues inputs = gather_inputs(program, arguments);
  auto time_run = [&] {
    Stopwatch running;
    in_context(arguments.model, [&] { program.run_values(inputs); });
    profile.end_run();
    return running.milliseconds();
  };
  for (int i = 0; i < warm_up_runs; ++i) time_run();
  std::vector<double> times;
  for (Stopwatch total;
       times.size() < least_runs ||
       (times.size() < most_runs && total.milliseconds() < arguments.seconds * 1e3);)
    times.push_back(time_run());

  report["inputs"] = nlohmann::ordered_json::object();
  for (const auto &[name, array] : flattened(inputs)) report["inputs"][name] = type_of(array).str();
  report["threads"] = program.threads();
  report["runs"] = times.size();
  report["median_ms"] = quantile(times, 0.5);
  report["min_ms"] = quantile(times, 0);
  report["p90_ms"] = quantile(times, 0.9);
  if (arguments.profile) report["kernels"] = profile.report();
  if (arguments.json)
    print_json(report);
  else
    print_report(report);
}

} // namespace sartor::cli
