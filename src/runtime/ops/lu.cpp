// LU factorisation with partial pivoting, and solving from it. Both halve the matrix recursively,
// so that nearly all the work is in `subtract_product`. They work in float64, except to solve a
// large float32 system for many right-hand sides.
#include "runtime/ops/runtime_op.h"

#include "runtime/ops/matrix_update.h"
#include "runtime/ops/workspace.h"
#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor {
namespace {

/// The rows or columns at which the recursion ends. Blocks of doubles start on whole vectors.
constexpr int64_t leaf_order = matrix_lanes<double>;
/// From these sizes on, solving in float64 would take most of the time of a float32 `solve`.
constexpr int64_t min_narrow_order = 64, min_narrow_columns = 32;

/// One matrix of a batch at a time, converted to `T`.
template <typename T>
class PaddedMatrix {
public:
  explicit PaddedMatrix(const ArrayView &batch)
      : rows_(batch.shape()[batch.rank() - 2]), columns_(batch.shape().back()),
        // With an odd number of cache lines in each row, a column uses all the cache's sets.
        stride_(padded_columns() | matrix_lanes<T>), elements_(rows_ * stride_) {}

  int64_t columns() const { return columns_; }
  MatrixBlock<T> at(int64_t row, int64_t column) const {
    return MatrixBlock<T>{elements_.data(), stride_}.at(row, column);
  }

  void load(const ArrayView &batch, int64_t index, Workers workers) {
    for_rows(batch, index, workers, [&]<typename Stored>(Stored, const std::byte *source, T *row) {
      std::fill_n(row + padded_columns() - matrix_lanes<T>, matrix_lanes<T>, 0);
      for (int64_t i = 0; i < columns_; ++i)
        row[i] = static_cast<T>(load_unaligned<Stored>(source, i));
    });
  }
  void store(const ArrayView &batch, int64_t index, Workers workers) const {
    for_rows(batch, index, workers, [&]<typename Stored>(Stored, std::byte *target, const T *row) {
      for (int64_t i = 0, end = columns_; i < end; ++i)
        store_unaligned(target, i, static_cast<Stored>(row[i]));
    });
  }

  void swap_rows(int64_t a, int64_t b) {
    if (a != b) std::swap_ranges(at(a, 0).data, at(a, columns_).data, at(b, 0).data);
  }

private:
  int64_t padded_columns() const { return round_up(columns_, matrix_lanes<T>); }

  template <typename Copy>
  void for_rows(const ArrayView &batch, int64_t index, Workers workers, Copy copy) const {
    workers.for_ranges(rows_, columns_, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        int64_t start = (index * rows_ + row) * columns_;
        if (batch.dtype() == DType::float64)
          copy(double{}, batch.bytes() + start * sizeof(double), at(row, 0).data);
        else
          copy(float{}, batch.bytes() + start * sizeof(float), at(row, 0).data);
      }
    });
  }

  int64_t rows_, columns_, stride_;
  ScratchArray<T> elements_;
};

/// Where to halve more than `leaf_order` rows or columns.
int64_t first_half_of(int64_t size) { return round_up(size / 2, leaf_order); }

/// Subtracts from `n` elements of `row` the first `k` rows of B, each times its factor.
template <typename T>
void subtract_rows(T *row, T *factors, MatrixBlock<T> b, int64_t n, int64_t k) {
  if (n >= leaf_order) return subtract_product<T>({row, 0}, {factors, 0}, b, 1, n, k);
  for (int64_t column = 0; column < n; ++column) {
    T rest = row[column];
    for (int64_t i = 0; i < k; ++i) rest -= factors[i] * b.row(i)[column];
    row[column] = rest;
  }
}

/// Overwrites B, of [order, n], with the solution of L X = B. L's diagonal counts as ones.
template <typename T>
void solve_lower(MatrixBlock<T> l, MatrixBlock<T> b, int64_t order, int64_t n) {
  if (order <= leaf_order) {
    for (int64_t row = 1; row < order; ++row) subtract_rows(b.row(row), l.row(row), b, n, row);
    return;
  }
  int64_t half = first_half_of(order);
  solve_lower(l, b, half, n);
  subtract_product(b.at(half, 0), l.at(half, 0), b, order - half, n, half);
  solve_lower(l.at(half, half), b.at(half, 0), order - half, n);
}

/// Likewise for U X = B.
template <typename T>
void solve_upper(MatrixBlock<T> u, MatrixBlock<T> b, int64_t order, int64_t n) {
  if (order <= leaf_order) {
    for (int64_t row = order; row-- > 0;) {
      subtract_rows(b.row(row), u.row(row) + row + 1, b.at(row + 1, 0), n, order - row - 1);
      T diagonal = u.row(row)[row];
      for (T &element : std::span(b.row(row), n)) element /= diagonal;
    }
    return;
  }
  int64_t half = first_half_of(order);
  solve_upper(u.at(half, half), b.at(half, 0), order - half, n);
  subtract_product(b, u.at(0, half), b.at(half, 0), half, n, order - half);
  solve_upper(u, b, half, n);
}

/// Calls `solve(first, count)` for strips of the `n` right-hand sides, which are independent.
template <typename Solve>
void for_column_strips(int64_t order, int64_t n, Workers workers, Solve solve) {
  // Narrow strips are slower, since each reads the whole triangle.
  int64_t width = n >= int64_t{64} * workers.threads() ? 64 : 32;
  workers.worth(order * order * n / 8).for_each(ceil_divide(n, width), [&](int64_t strip) {
    solve(strip * width, std::min(width, n - strip * width));
  });
}

/// Eliminates a column below the diagonal, and stores the multipliers there. Updates only the
/// columns before `end`, but swaps whole rows. Returns the pivot row.
int64_t eliminate(PaddedMatrix<double> &matrix, int64_t column, int64_t end) {
  MatrixBlock<double> a = matrix.at(0, 0);
  int64_t order = matrix.columns(), pivot = column;
  double largest = std::abs(a.row(column)[column]);
  for (int64_t row = column + 1; row < order; ++row)
    if (double size = std::abs(a.row(row)[column]); size > largest || std::isnan(size)) {
      largest = size;
      pivot = row;
    }
  matrix.swap_rows(column, pivot);
  if (largest == 0) return pivot; // Singular: the column is clear already.
  // A copy of the pivot row stays in registers, and a loop with a fixed limit is unrolled.
  std::array<double, leaf_order> source{};
  int64_t width = end - column;
  std::copy_n(a.row(column) + column, width, source.begin());
  for (int64_t row = column + 1; row < order; ++row) {
    double *target = a.row(row) + column;
    double factor = target[0] /= source[0];
#pragma GCC unroll 8
    for (int64_t i = 1; i < leaf_order; ++i)
      if (i < width) target[i] -= factor * source[i];
  }
  return pivot;
}

/// Factors the columns from `first` to `end`, to which all earlier columns have been applied.
void factor_columns(PaddedMatrix<double> &a, int64_t first, int64_t end, std::byte *pivots,
                    Workers workers) {
  if (end - first <= leaf_order) {
    for (int64_t column = first; column < end; ++column)
      store_unaligned(pivots, column, eliminate(a, column, end));
    return;
  }
  int64_t half = first_half_of(end - first), middle = first + half;
  int64_t width = end - middle;
  factor_columns(a, first, middle, pivots, workers);
  for_column_strips(half, width, workers, [&](int64_t column, int64_t count) {
    solve_lower(a.at(first, first), a.at(first, middle + column), half, count);
  });
  subtract_product(a.at(middle, middle), a.at(middle, first), a.at(first, middle),
                   a.columns() - middle, width, half, workers);
  factor_columns(a, middle, end, pivots, workers);
}

/// The approximate cost of factoring a matrix, or of solving for `n` right-hand sides.
int64_t elimination_cycles(int64_t order, int64_t n) { return order * (order + 64) * (n + 32) / 8; }

void factor_matrices(RuntimeOpCall &call) {
  const ArrayView &pivots = call.results[1];
  if (pivots.size() == 0) return;
  int64_t order = pivots.shape().back();
  call.workers.for_problems(
      pivots.size() / order, elimination_cycles(order, order / 3),
      [&] { return PaddedMatrix<double>(call.operands[0]); },
      [&](PaddedMatrix<double> &a, int64_t index, Workers workers) {
        a.load(call.operands[0], index, workers);
        factor_columns(a, 0, order, pivots.bytes() + index * order * sizeof(int64_t), workers);
        a.store(call.results[0], index, workers);
      });
}

template <typename T>
void solve_systems(RuntimeOpCall &call) {
  const ArrayView &pivots = call.operands[1];
  int64_t order = pivots.shape().back();
  struct System {
    PaddedMatrix<T> lu, b;
  };
  auto solve = [&](System &system, int64_t index, Workers workers) {
    PaddedMatrix<T> &lu = system.lu, &b = system.b;
    lu.load(call.operands[0], index, workers);
    b.load(call.operands[2], index, workers);
    for (int64_t row = 0; row < order; ++row)
      b.swap_rows(row, get_element<int64_t>(pivots, index * order + row));
    for_column_strips(order, b.columns(), workers, [&](int64_t column, int64_t count) {
      solve_lower(lu.at(0, 0), b.at(0, column), order, count);
      solve_upper(lu.at(0, 0), b.at(0, column), order, count);
    });
    b.store(call.results[0], index, workers);
  };
  call.workers.for_problems(
      pivots.size() / order, elimination_cycles(order, call.operands[2].shape().back()),
      [&] { return System{PaddedMatrix<T>(call.operands[0]), PaddedMatrix<T>(call.operands[2])}; },
      solve);
}

void solve_factored(RuntimeOpCall &call) {
  if (call.results[0].size() == 0) return;
  const ArrayView &pivots = call.operands[1];
  int64_t order = pivots.shape().back();
  for (int64_t i = 0; i < pivots.size(); ++i)
    if (auto pivot = get_element<int64_t>(pivots, i); pivot < 0 || pivot >= order)
      fail("a pivot must be 0 to ", order - 1, ", got ", pivot);

  bool is_narrow = call.results[0].dtype() == DType::float32 && order >= min_narrow_order &&
                   call.results[0].shape().back() >= min_narrow_columns;
  is_narrow ? solve_systems<float>(call) : solve_systems<double>(call);
}

} // namespace

std::vector<RuntimeOp> lu_runtime_ops() {
  return {{"factor_matrices", factor_matrices}, {"solve_factored", solve_factored}};
}

} // namespace sartor
