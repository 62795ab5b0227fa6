#include "analysis/profile/peak.h"

#include "runtime/device/cpu/machine.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

namespace sartor::analysis {
namespace {

constexpr long steps = 5'000'000;
constexpr int rounds = 5;

volatile float opaque = 0.5F;
thread_local volatile float kept = 0;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

/// Returns the number of operations done. `chains` independent accumulators hide the FMA latency on
/// every pipe.
template <typename Vector, int chains>
[[gnu::always_inline]] inline double multiply_add() {
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  Vector factor = Vector{} + opaque;
  Vector sums[chains] = {};
  for (Vector &sum : sums) sum += opaque;
  // Only this file is compiled with the flag that contracts the multiply and the add into an FMA.
  for (long step = 0; step < steps; ++step)
#pragma GCC unroll 24
    for (int i = 0; i < chains; ++i) sums[i] = sums[i] * factor + factor;
  Vector total{};
  for (const Vector &sum : sums) total += sum;
  for (int lane = 0; lane < lanes; ++lane) kept = total[lane];
  return 2.0 * lanes * chains * steps;
}

#if defined(__x86_64__)
#ifdef __clang__
[[clang::min_vector_width(512)]]
#endif
[[gnu::target("avx512f")]] double with_avx512() {
  return multiply_add<Floats16, 12>();
}
[[gnu::target("avx2,fma")]] double with_avx2() { return multiply_add<Floats8, 12>(); }
double with_widest() { return machine_has("avx512") ? with_avx512() : with_avx2(); }
#else
double with_widest() { return multiply_add<Floats4, 24>(); }
#endif

} // namespace

double measure_peak_gflops(int threads) {
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> others(threads - 1);
    for (std::jthread &other : others) other = std::jthread(with_widest);
    double operations = with_widest() * threads;
    others.clear();
    std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, operations / seconds.count() * 1e-9);
  }
  return best;
}

} // namespace sartor::analysis
