#include "graph/gradients.h"

namespace sartor::ops {
namespace {

void require_ascending(const Tensor &starts, const Dim &count) {
  Tensor place = positions_along(starts, 0);
  Tensor previous = take(starts, maximum(place - 1, 0), 0);
  Tensor is_too_low = less(starts, where(equal(place, starts.dim(0) - 1), count, previous));
  Tensor is_misplaced = logical_or(is_too_low, less(minimum(place, 1) * count, starts));
  Dim misplaced = bind_sizes(sum(astype(is_misplaced, DType::int64), 0, true))[0];
  add_check(graph_of(starts),
            {Relation::equal, misplaced, 0,
             "the starts must ascend from 0 to the count of values, got {} out of order"});
}

/// The row of each of `count` values, from where each row starts.
Tensor expand_starts(const Tensor &offsets, const Dim &count) {
  Tensor starts = astype(offsets, DType::int64);
  require_ascending(starts, count);
  Tensor rows_begun = scatter(zeros_of(starts, {count + 1}), starts, 1, 0, "add");
  return slice_view(cumsum(rows_begun, 0), {0}, {count}, {1}) - 1;
}

struct SparseMatrix {
  Tensor values;
  /// The rows and the columns.
  std::array<Tensor, 2> parts;
  Shape shape;
  std::string format;

  template <typename Op>
  explicit SparseMatrix(const Op &op)
      : values(op.values), parts{op.rows, op.columns}, shape(op.shape), format(op.format) {}

  bool is_compressed(int axis) const { return format == (axis == 0 ? "csr" : "csc"); }

  void verify() const {
    expect_choice("format", format, {"coo", "csr", "csc"});
    expect_length("shape", shape, 2);
    if (values.rank() != 1 || parts[0].rank() != 1 || parts[1].rank() != 1)
      fail("values, rows and columns must have rank 1, got ", values.type(), ", ", parts[0].type(),
           " and ", parts[1].type());
    for (int axis : {0, 1}) {
      require_size(shape[axis]);
      require_equal(parts[axis].dim(0), is_compressed(axis) ? shape[axis] + 1 : values.dim(0),
                    message("the entries of ", axis == 0 ? "rows" : "columns", " ({}) must be {}"));
    }
  }

  /// The row, or the column, of each value.
  Tensor coordinates(int axis) const {
    return is_compressed(axis) ? expand_starts(parts[axis], values.dim(0))
                               : reshape(parts[axis], values.shape());
  }
};

} // namespace

TensorType SparseToDense::infer() const {
  SparseMatrix(*this).verify();
  return {values.dtype(), shape};
}

Tensor SparseToDense::decompose() const {
  SparseMatrix sparse(*this);
  auto column_of = [&](int axis) {
    return expand_dims(astype(sparse.coordinates(axis), DType::int64), 1);
  };
  Tensor places = concatenate({column_of(0), column_of(1)}, 1);
  return scatter_nd(zeros_of(values, shape), places, values, "add");
}

TensorType SparseDenseMatmul::infer() const {
  SparseMatrix(*this).verify();
  if (dense.rank() != 1 && dense.rank() != 2)
    fail("dense must have rank 1 or 2, got ", dense.type());
  TensorType type = dense.type();
  require_equal(shape[1], dense.dim(0), "the sparse columns ({}) must equal the dense rows ({})");
  type.shape[0] = shape[0];
  return type;
}

Tensor SparseDenseMatmul::decompose() const {
  SparseMatrix sparse(*this);
  Tensor picked = take(dense, sparse.coordinates(1), 0);
  Tensor terms = picked * (dense.rank() == 2 ? expand_dims(values, 1) : values);
  Tensor targets = sparse.coordinates(0);
  return scatter(zeros_of(values, infer().shape), targets, terms, 0, "add");
}

TensorType DenseSparseMatmul::infer() const {
  SparseMatrix(*this).verify();
  if (dense.rank() < 1) fail("dense must have rank 1 or more, got ", dense.type());
  TensorType type = dense.type();
  require_equal(dense.dim(-1), shape[0], "the dense columns ({}) must equal the sparse rows ({})");
  type.shape.back() = shape[1];
  return type;
}

Tensor DenseSparseMatmul::decompose() const {
  SparseMatrix sparse(*this);
  Tensor terms = take(dense, sparse.coordinates(0), -1) * values;
  Tensor targets = sparse.coordinates(1);
  return scatter(zeros_of(values, infer().shape), targets, terms, -1, "add");
}

TensorType PruneByMagnitude::infer() const {
  if (!(sparsity >= 0 && sparsity <= 1)) fail("sparsity must be 0 to 1, got ", sparsity);
  if (axis.list) expect_length("axis", *axis.list, 1);
  resolve_axes(axis, x.rank());
  return x.type();
}

Tensor PruneByMagnitude::decompose() const {
  Tensor lines = axis.list ? x : reshape(x, {-1});
  int64_t along = axis.list ? axis.list->front() : 0;
  Tensor length = constant(graph_of(x), Array::scalar(0.0)) + lines.dim(along);
  Tensor count = astype(rint(length * sparsity), DType::int64);
  Tensor order = argsort(abs(lines), along);
  Tensor is_pruned = less(positions_along(lines, along), count);
  Tensor pruned = scatter_along_axis(zeros_of(is_pruned, lines.shape()), order, is_pruned, along);
  return reshape(where(pruned, 0, lines), x.shape());
}

} // namespace sartor::ops
