#include "runtime/ops/matrix_update.h"

#include "runtime/device/cpu/machine.h"
#include "runtime/ops/workspace.h"

namespace sartor {
namespace {

/// A work item's share of C, and the slice of K whose panel of B stays in the L1 cache.
constexpr int64_t update_mc = 128, update_nc = 64, update_kc = 96;

// The templates are always inlined, so that they take the instruction set of their caller.

/// Updates a register tile of `Rows` by `Vectors` vectors.
template <int Lanes, int Rows, int Vectors, typename T>
[[gnu::always_inline]] inline void update_tile(MatrixBlock<T> c, MatrixBlock<T> a, MatrixBlock<T> b,
                                               int64_t k) {
  using Vector = typename Simd<T, Lanes>::Vector;
  constexpr bool sums_first = std::is_same_v<T, float>;
  Vector tile[Rows * Vectors];
#pragma GCC unroll 32
  for (int64_t i = 0; i < int64_t{Rows} * Vectors; ++i) {
    tile[i] = Vector{};
    if (!sums_first)
      std::memcpy(&tile[i], c.row(i / Vectors) + i % Vectors * Lanes, sizeof(Vector));
  }
  for (int64_t step = 0; step < k; ++step) {
#pragma GCC unroll 32
    for (int64_t i = 0; i < int64_t{Rows} * Vectors; ++i) {
      Vector right;
      std::memcpy(&right, b.row(step) + i % Vectors * Lanes, sizeof(Vector));
      tile[i] -= a.row(i / Vectors)[step] * right;
    }
  }
#pragma GCC unroll 32
  for (int64_t i = 0; i < int64_t{Rows} * Vectors; ++i) {
    T *target = c.row(i / Vectors) + i % Vectors * Lanes;
    if (sums_first) {
      Vector before;
      std::memcpy(&before, target, sizeof(Vector));
      tile[i] += before;
    }
    std::memcpy(target, &tile[i], sizeof(Vector));
  }
}

/// Updates `Vectors` vectors of each row. `k` is at most `update_kc`.
template <int Lanes, int Vectors, typename T>
[[gnu::always_inline]] inline void update_panel(MatrixBlock<T> c, MatrixBlock<T> a,
                                                MatrixBlock<T> b, int64_t m, int64_t k, T *packed) {
  constexpr int64_t mr = 4, nr = int64_t{Lanes} * Vectors;
  if (m > 4 * mr) {
    for (int64_t step = 0; step < k; ++step)
      std::memcpy(packed + step * nr, b.row(step), nr * sizeof(T));
    b = {packed, nr};
  }
  int64_t row = 0;
  for (; row + mr <= m; row += mr)
    update_tile<Lanes, mr, Vectors>(c.at(row, 0), a.at(row, 0), b, k);
  for (; row < m; ++row) update_tile<Lanes, 1, Vectors>(c.at(row, 0), a.at(row, 0), b, k);
}

template <int Lanes, int Vectors, typename T>
[[gnu::always_inline]] inline void update_block(MatrixBlock<T> c, MatrixBlock<T> a,
                                                MatrixBlock<T> b, int64_t m, int64_t n, int64_t k) {
  constexpr int64_t nr = int64_t{Lanes} * Vectors;
  alignas(cache_line_bytes) T packed[update_kc * nr];
  for (int64_t first = 0; first < k; first += update_kc) {
    int64_t depth = std::min(update_kc, k - first), column = 0;
    for (; column + nr <= n; column += nr)
      update_panel<Lanes, Vectors>(c.at(0, column), a.at(0, first), b.at(first, column), m, depth,
                                   packed);
    for (; column < n; column += Lanes)
      update_panel<Lanes, 1>(c.at(0, column), a.at(0, first), b.at(first, column), m, depth,
                             packed);
  }
}

template <typename T>
using BlockUpdate = void (*)(MatrixBlock<T>, MatrixBlock<T>, MatrixBlock<T>, int64_t, int64_t,
                             int64_t);

#if defined(__x86_64__)
template <typename T>
[[gnu::target("avx512f")]] void update_with_avx512(MatrixBlock<T> c, MatrixBlock<T> a,
                                                   MatrixBlock<T> b, int64_t m, int64_t n,
                                                   int64_t k) {
  update_block<64 / sizeof(T), 4>(c, a, b, m, n, k);
}

template <typename T>
[[gnu::target("avx2")]] void update_with_avx2(MatrixBlock<T> c, MatrixBlock<T> a, MatrixBlock<T> b,
                                              int64_t m, int64_t n, int64_t k) {
  update_block<32 / sizeof(T), 2>(c, a, b, m, n, k);
}

constexpr int baseline_tile_vectors = 2;
#else
constexpr int baseline_tile_vectors = 4; // NEON has 32 registers.
#endif

template <typename T>
void update_with_baseline(MatrixBlock<T> c, MatrixBlock<T> a, MatrixBlock<T> b, int64_t m,
                          int64_t n, int64_t k) {
  update_block<16 / sizeof(T), baseline_tile_vectors>(c, a, b, m, n, k);
}

template <typename T>
BlockUpdate<T> fastest_block_update() {
#if defined(__x86_64__)
  if (machine_has("avx512")) return update_with_avx512<T>;
  if (machine_has("avx2")) return update_with_avx2<T>;
#endif
  return update_with_baseline<T>;
}

} // namespace

template <typename T>
void subtract_product(MatrixBlock<T> c, MatrixBlock<T> a, MatrixBlock<T> b, int64_t m, int64_t n,
                      int64_t k, Workers workers) {
  static const BlockUpdate<T> update = fastest_block_update<T>();
  n = round_up(n, matrix_lanes<T>);
  if (m <= update_mc && n <= update_nc) return update(c, a, b, m, n, k);
  int64_t across = ceil_divide(n, update_nc);
  workers.worth(m * n * k / matrix_lanes<T>)
      .for_each(ceil_divide(m, update_mc) * across, [&](int64_t item) {
        int64_t row = item / across * update_mc, column = item % across * update_nc;
        update(c.at(row, column), a.at(row, 0), b.at(0, column), std::min(update_mc, m - row),
               std::min(update_nc, n - column), k);
      });
}

template void subtract_product(MatrixBlock<float>, MatrixBlock<float>, MatrixBlock<float>, int64_t,
                               int64_t, int64_t, Workers);
template void subtract_product(MatrixBlock<double>, MatrixBlock<double>, MatrixBlock<double>,
                               int64_t, int64_t, int64_t, Workers);

} // namespace sartor
