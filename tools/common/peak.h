#pragma once

namespace sartor::cli {

/// The float32 GFLOP/s that some threads reach on nothing but independent multiply-adds.
double measure_peak_gflops(int threads);

} // namespace sartor::cli
