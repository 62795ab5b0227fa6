// Times a program's runs, and optionally each of its kernels.
#pragma once

#include "analysis/profile/scaling.h"
#include "sartor/program.h"
#include "support/phase_timer.h"

namespace sartor::analysis {

struct BenchOptions {
  /// The prefix of the error from a failed run.
  std::string model;
  std::string function;
  /// How long to keep running after the warm-up. At least 5 runs are timed.
  double seconds;
  /// Whether to time each kernel.
  bool profile;
  /// If not empty, the file that gets some runs in Chrome's trace format.
  std::filesystem::path trace;
  /// The numbers of threads to simulate after the timed runs, if any.
  std::vector<int> simulated_threads = {};
};

/// `median_ms` is over runs, of the sum of the kernel's launches in one run.
struct KernelTiming {
  /// The launch's label, in which sizes are symbolic.
  std::string kernel;
  KernelDescription description;
  double median_ms, gflops, gigabytes_per_second;
};

struct Benchmark {
  /// The name and the milliseconds of each `Lap`.
  std::vector<std::pair<std::string, double>> laps;
  /// The phases of loading and compiling, with those of a variant that the first run compiles.
  PhaseTimes phases;
  NamedValues inputs;
  int threads = 0;
  /// The instruction set, and a description of the GPU. Either is empty if none is used.
  std::string cpu, gpu;
  /// The number of timed runs, which leaves out the warm-up.
  size_t runs = 0;
  /// `peak_mb` is the process's peak resident memory in MiB, or 0 if that is unknown.
  double first_run_ms = 0, median_ms = 0, min_ms = 0, p90_ms = 0, peak_mb = 0;
  /// Only with `profile`, as is `peak_gflops`, which is 0 on a GPU.
  std::vector<KernelTiming> kernels;
  double peak_gflops = 0;
  /// One for each of `simulated_threads`.
  std::vector<SimulatedRun> simulation;
};

/// Records the time since the previous lap under the given name, which is "load" or "compile".
using Lap = std::function<void(std::string_view)>;
/// Loads or compiles the program with this observer, which may be null, and calls `lap` after each
/// stage.
using OpenProgram = std::function<Program(const LaunchObserver &, const Lap &lap)>;

/// Every run gets the same inputs, and starts from a reset state.
Benchmark benchmark(const OpenProgram &open,
                    const std::function<NamedValues(const Program &)> &inputs_for,
                    const BenchOptions &options);

} // namespace sartor::analysis
