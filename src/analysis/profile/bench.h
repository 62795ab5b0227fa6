// Times a program's runs, and optionally each of its kernels.
#pragma once

#include "runtime/exec/executable.h"
#include "sartor/program.h"

namespace sartor::analysis {

struct BenchOptions {
  /// The prefix of the error from a failed run.
  std::string model;
  std::string function;
  /// How long to keep running.
  double seconds;
  /// Whether to time each kernel.
  bool profile;
  /// If not empty, the file that gets some runs in Chrome's trace format.
  std::filesystem::path trace;
};

struct KernelTiming {
  std::string kernel;
  double median_ms, gflops, gigabytes_per_second;
};

struct Benchmark {
  /// The name and the milliseconds of each `Lap`.
  std::vector<std::pair<std::string, double>> laps;
  NamedValues inputs;
  int threads = 0;
  /// The instruction set, and a description of the GPU. Either is empty if none is used.
  std::string cpu, gpu;
  size_t runs = 0;
  double first_run_ms = 0, median_ms = 0, min_ms = 0, p90_ms = 0, peak_mb = 0;
  /// Only with `profile`. The peak is 0 on a GPU.
  std::vector<KernelTiming> kernels;
  double peak_gflops = 0;
};

/// Records the time since the previous lap under the given name, which is "load" or "compile".
using Lap = std::function<void(std::string_view)>;
using OpenProgram = std::function<Program(const LaunchObserver &, const Lap &lap)>;

Benchmark benchmark(const OpenProgram &open,
                    const std::function<NamedValues(const Program &)> &inputs_for,
                    const BenchOptions &options);

} // namespace sartor::analysis
