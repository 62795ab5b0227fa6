// Measures the CPU's peak arithmetic rate, for profiles.
#pragma once

namespace sartor::analysis {

/// The float32 GFLOP/s that `threads` threads reach in a loop of independent multiply-adds.
double measure_peak_gflops(int threads);

} // namespace sartor::analysis
