#include "peak.h"

#include "runtime/machine.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <vector>

namespace sartor::cli {
namespace {

constexpr long steps = 5'000'000;
constexpr int rounds = 5;

volatile float opaque = 0.5F;

/// Gives the operations done. `chains` fills every FMA pipe for its whole latency.
template <int lanes, int chains>
[[gnu::always_inline]] inline double multiply_add() {
  using Vector __attribute__((ext_vector_type(lanes))) = float;
  Vector factor = opaque;
  std::array<Vector, chains> sums{};
  for (Vector &sum : sums) sum += opaque;
  for (long step = 0; step < steps; ++step)
#pragma clang loop unroll(full)
    for (int i = 0; i < chains; ++i) sums[i] = __builtin_elementwise_fma(sums[i], factor, factor);
  Vector total{};
  for (const Vector &sum : sums) total += sum;
  volatile Vector kept = total;
  static_cast<void>(kept);
  return 2.0 * lanes * chains * steps;
}

#if defined(__x86_64__)
[[gnu::target("avx512f"), clang::min_vector_width(512)]] double with_avx512() {
  return multiply_add<16, 12>();
}
[[gnu::target("avx2,fma")]] double with_avx2() { return multiply_add<8, 12>(); }
double with_widest() { return machine_has("avx512") ? with_avx512() : with_avx2(); }
#else
double with_widest() { return multiply_add<4, 24>(); }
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

} // namespace sartor::cli
