#include "common/commands.h"

#include "common/profile_table.h"
#include "support/message.h"
#include "support/shape/shape.h"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

/// Prints the phases that take at least a hundredth of the total, the longest first.
void print_phases(const nlohmann::ordered_json &phases) {
  std::multimap<double, std::string, std::greater<>> by_time;
  double total = 0;
  for (const auto &[name, milliseconds] : phases.items()) {
    by_time.emplace(milliseconds.get<double>(), name);
    total += milliseconds.get<double>();
  }
  for (const auto &[milliseconds, name] : by_time)
    if (milliseconds >= total / 100)
      std::cout << "phase    " << milliseconds << " ms " << name << '\n';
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
  print_phases(report["phases_ms"]);
  std::cout << "first    " << number("first_run_ms") << " ms\n"
            << "run      " << number("median_ms") << " ms (median of " << report["runs"]
            << "; fastest " << number("min_ms") << ", 90% within " << number("p90_ms") << ")\n"
            << "memory   " << std::lround(number("peak_mb")) << " MB at most\n"
            << "threads  " << report["threads"] << '\n';
  if (report.contains("cpu")) std::cout << "cpu      " << report["cpu"].get<std::string>() << '\n';
  if (report.contains("device"))
    std::cout << "device   " << report["device"].get<std::string>() << '\n';
  if (report.contains("simulation")) print_simulation(report["simulation"]);
}

nlohmann::ordered_json kernel_report(const std::string &label,
                                     const analysis::KernelDescription &description) {
  return {{"kernel", label},
          {"method", description.method},
          {"result", description.result},
          {"arithmetic", description.arithmetic},
          {"nodes", description.nodes}};
}

nlohmann::ordered_json simulated_run_report(const analysis::SimulatedRun &run) {
  auto kernels = nlohmann::ordered_json::array();
  for (const analysis::SimulatedKernel &kernel : run.kernels) {
    kernels.push_back(kernel_report(kernel.kernel, kernel.description));
    kernels.back().update({{"work_items", kernel.work_items},
                           {"threads", kernel.threads},
                           {"one_thread_ms", kernel.one_thread_ms},
                           {"simulated_ms", kernel.ms},
                           {"lost_ms", kernel.ms - kernel.one_thread_ms / run.threads}});
  }
  return {{"threads", run.threads},
          {"barrier_us", run.barrier_us},
          {"one_thread_ms", run.one_thread_ms},
          {"simulated_ms", run.ms},
          {"speedup", run.ms > 0 ? run.one_thread_ms / run.ms : 1},
          {"serial_ms", run.serial_ms},
          {"kernels", std::move(kernels)}};
}

} // namespace

nlohmann::ordered_json bench_report(const OpenProgram &open, const RunArguments &arguments,
                                    const NamedValues *given) {
  analysis::Benchmark result = analysis::benchmark(
      open,
      [&](const Program &program) { return given ? *given : gather_inputs(program, arguments); },
      {arguments.model, arguments.function, arguments.seconds, arguments.profile, arguments.trace,
       arguments.simulated_threads});
  nlohmann::ordered_json report;
  for (const auto &[name, milliseconds] : result.laps) report[name + "_ms"] = milliseconds;
  report["phases_ms"] = nlohmann::ordered_json::object();
  for (const auto &[name, milliseconds] : result.phases) report["phases_ms"][name] = milliseconds;
  report["first_run_ms"] = result.first_run_ms;
  report["inputs"] = nlohmann::ordered_json::object();
  for (const auto &[name, array] : flattened(result.inputs))
    report["inputs"][name] = type_of(array).str();
  report["threads"] = result.threads;
  if (!result.cpu.empty()) report["cpu"] = result.cpu;
  if (!result.gpu.empty()) report["device"] = result.gpu;
  report["runs"] = result.runs;
  report["median_ms"] = result.median_ms;
  report["min_ms"] = result.min_ms;
  report["p90_ms"] = result.p90_ms;
  report["peak_mb"] = result.peak_mb;
  for (const analysis::SimulatedRun &run : result.simulation)
    report["simulation"].push_back(simulated_run_report(run));
  if (!arguments.profile) return report;
  if (result.peak_gflops > 0) report["peak_gflops"] = result.peak_gflops;
  auto &kernels = report["kernels"] = nlohmann::ordered_json::array();
  for (const analysis::KernelTiming &timing : result.kernels) {
    kernels.push_back(kernel_report(timing.kernel, timing.description));
    kernels.back().update({{"median_ms", timing.median_ms},
                           {"gflops", timing.gflops},
                           {"gigabytes_per_second", timing.gigabytes_per_second}});
    if (result.peak_gflops > 0)
      kernels.back()["share_of_peak"] = timing.gflops / result.peak_gflops;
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
