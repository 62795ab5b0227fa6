// Prints the float32 GFLOP/s that some threads reach on nothing but independent multiply-adds.
#include <array>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX2__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif
using Vector = float __attribute__((vector_size(lanes * sizeof(float))));

// Enough to fill every FMA pipe for its whole latency, and few enough to stay in registers.
constexpr int chains = lanes == 4 ? 24 : 12;
constexpr long steps = 20'000'000;

volatile float opaque = 0.5F;

__attribute__((min_vector_width(lanes * 32))) void multiply_add() {
  Vector factor = Vector{} + opaque;
  std::array<Vector, chains> sums{};
  for (Vector &sum : sums) sum += opaque;
  for (long step = 0; step < steps; ++step)
#pragma clang loop unroll(full)
    for (int i = 0; i < chains; ++i) sums[i] = sums[i] * factor + factor;
  Vector total{};
  for (const Vector &sum : sums) total += sum;
  float scalar = 0;
  for (int lane = 0; lane < lanes; ++lane) scalar += total[lane];
  volatile float kept = scalar;
  static_cast<void>(kept);
}

} // namespace

int main(int argc, char **argv) {
  long threads = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1;
  auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> workers(threads);
    for (std::jthread &worker : workers) worker = std::jthread(multiply_add);
  }
  std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << 2e-9 * lanes * chains * steps * static_cast<double>(threads) / seconds.count()
            << '\n';
}
