// LU factorisation with partial pivoting, and solving from it. Both work in float64.
#include "runtime/ops/runtime_op.h"

#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor {
namespace {

/// One matrix of a batch at a time, as doubles.
class Matrix {
public:
  explicit Matrix(const ArrayView &batch)
      : columns_(batch.shape().back()), elements_(batch.shape()[batch.rank() - 2] * columns_) {}

  void load(const ArrayView &batch, int64_t index) {
    int64_t at = index * std::ssize(elements_);
    for (double &element : elements_) element = get_element<double>(batch, at++);
  }
  void store(const ArrayView &batch, int64_t index) const {
    int64_t at = index * std::ssize(elements_);
    for (double element : elements_) set_element(batch, at++, element);
  }

  double &operator()(int64_t row, int64_t column) { return elements_[row * columns_ + column]; }
  std::span<double> row(int64_t index) {
    return std::span(elements_).subspan(index * columns_, columns_);
  }
  void swap_rows(int64_t a, int64_t b) {
    if (a != b) std::ranges::swap_ranges(row(a), row(b));
  }
  /// Subtracts `factor` times row `source` from row `target`, in the columns from `first` on.
  void subtract_row(int64_t target, int64_t source, double factor, int64_t first = 0) {
    std::span<double> to = row(target);
    std::span<double> from = row(source);
    for (int64_t column = first; column < columns_; ++column) to[column] -= factor * from[column];
  }

private:
  int64_t columns_;
  RunVector<double> elements_;
};

/// Eliminates a column below the diagonal, and stores the multipliers there. Returns the pivot row.
int64_t eliminate(Matrix &a, int64_t column, int64_t order) {
  int64_t pivot = column;
  for (int64_t row = column + 1; row < order; ++row)
    if (std::abs(a(row, column)) > std::abs(a(pivot, column)) || std::isnan(a(row, column)))
      pivot = row;
  a.swap_rows(column, pivot);
  if (a(column, column) == 0) return pivot; // Singular: the column is clear already.
  for (int64_t row = column + 1; row < order; ++row) {
    a(row, column) /= a(column, column);
    a.subtract_row(row, column, a(row, column), column + 1);
  }
  return pivot;
}

void factor_matrices(RuntimeOpCall &call) {
  const ArrayView &pivots = call.results[1];
  if (pivots.size() == 0) return;
  int64_t order = pivots.shape().back();
  Matrix a(call.operands[0]);
  for (int64_t index = 0; index < pivots.size() / order; ++index) {
    a.load(call.operands[0], index);
    for (int64_t column = 0; column < order; ++column)
      set_element(pivots, index * order + column, eliminate(a, column, order));
    a.store(call.results[0], index);
  }
}

void substitute(Matrix &lu, Matrix &b, int64_t order) {
  for (int64_t row = 0; row < order; ++row)
    for (int64_t known = 0; known < row; ++known) b.subtract_row(row, known, lu(row, known));
  for (int64_t row = order; row-- > 0;) {
    for (int64_t known = row + 1; known < order; ++known)
      b.subtract_row(row, known, lu(row, known));
    double diagonal = lu(row, row);
    for (double &element : b.row(row)) element /= diagonal;
  }
}

void solve_factored(RuntimeOpCall &call) {
  if (call.results[0].size() == 0) return;
  const ArrayView &pivots = call.operands[1];
  int64_t order = pivots.shape().back();
  Matrix lu(call.operands[0]);
  Matrix b(call.operands[2]);
  for (int64_t index = 0; index < pivots.size() / order; ++index) {
    lu.load(call.operands[0], index);
    b.load(call.operands[2], index);
    for (int64_t row = 0; row < order; ++row) {
      auto pivot = get_element<int64_t>(pivots, index * order + row);
      if (pivot < 0 || pivot >= order) fail("a pivot must be 0 to ", order - 1, ", got ", pivot);
      b.swap_rows(row, pivot);
    }
    substitute(lu, b, order);
    b.store(call.results[0], index);
  }
}

} // namespace

std::vector<RuntimeOp> lu_runtime_ops() {
  return {{"factor_matrices", factor_matrices}, {"solve_factored", solve_factored}};
}

} // namespace sartor
