// Simulates how a program's time falls with the number of threads; see simulated_threads.h.
#pragma once

#include "analysis/profile/kernel_description.h"

namespace sartor::analysis {

/// Times are medians over runs, of the sum of the kernel's launches in one run.
struct SimulatedKernel {
  std::string kernel;
  KernelDescription description;
  double one_thread_ms, ms;
  /// The most that one of its launches had.
  int64_t work_items;
  int threads;
};

struct SimulatedRun {
  int threads;
  /// The assumed cost of a launch on all the threads.
  double barrier_us;
  /// The kernels' times, and `serial_ms` for what a run does between them.
  double one_thread_ms, ms, serial_ms;
  std::vector<SimulatedKernel> kernels;
};

/// Runs the program once, on the calling thread, and tells the observer of each launch. It returns
/// the run's milliseconds.
using ObservedRun = std::function<double(const LaunchObserver &)>;

/// Gives a result for each of `thread_counts`, which take turns with one thread for about
/// `seconds`, and at least five times. Every run must do the same work, and on the CPU.
std::vector<SimulatedRun> simulate_scaling(const ObservedRun &run,
                                           const std::vector<int> &thread_counts, double seconds);

} // namespace sartor::analysis
