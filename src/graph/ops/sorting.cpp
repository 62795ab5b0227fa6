#include "graph/rules.h"

namespace sartor::ops {
namespace {

/// Exchanges `axis` with the last one.
Tensor swap_last(const Tensor &x, int64_t axis) {
  Ints order = axis_range(0, x.rank());
  std::swap(order[normalize_axis(axis, x.rank())], order.back());
  return transpose(x, order);
}

void require_count(const Dim &k, const Dim &size) {
  require({Relation::at_most, 0, k, "k must be {} or more, got {}"});
  require({Relation::at_most, k, size, "k ({}) must not exceed the axis ({})"});
}

Tensor first_in_order(const Tensor &x, int64_t axis, const Dim &count, bool descending) {
  return swap_last(order_rows(swap_last(x, axis), count, descending), axis);
}

template <typename Op>
std::vector<TensorType> unique_types(const Op &op) {
  TensorType per_entry{DType::int64, {op.count}};
  if (!op.axis.list)
    return {{op.x.dtype(), {op.count}}, per_entry, {DType::int64, op.x.shape()}, per_entry};
  expect_length("axis", *op.axis.list, 1);
  int64_t axis = normalize_axis(op.axis.list->front(), op.x.rank());
  TensorType values = op.x.type();
  values.shape[axis] = op.count;
  return {values, per_entry, {DType::int64, {op.x.dim(axis)}}, per_entry};
}

template <typename Op>
std::vector<Tensor> unique_results(const Op &op) {
  Tensor x = op.axis.list ? op.x : reshape(op.x, {element_count(op.x.shape())});
  int64_t axis = op.axis.list ? normalize_axis(op.axis.list->front(), x.rank()) : 0;
  Ints others = joined(axis_range(0, axis), axis_range(axis + 1, x.rank()));
  Tensor rows = reshape(transpose(x, joined(Ints{axis}, others)),
                        {x.dim(axis), element_count(permute(x.shape(), others))});
  std::vector<Tensor> groups = distinct_rows(rows, op.sorted, op.equal_nan);
  bind_values(groups[3], {op.count});
  Tensor firsts = slice_view(groups[0], {0}, {op.count}, {1});
  return {take(x, firsts, axis), firsts, reshape(groups[1], unique_types(op)[2].shape),
          slice_view(groups[2], {0}, {op.count}, {1})};
}

} // namespace

TensorType OrderRows::infer() const {
  require_count(count, x.dim(-1));
  return {DType::int64, joined(sublist(x.shape(), 0, x.rank() - 1), Shape{count})};
}

TensorType Sort::infer() const {
  normalize_axis(axis, x.rank());
  return x.type();
}

TensorType Argsort::infer() const {
  return {DType::int64, Sort{x, axis, descending}.infer().shape};
}

Tensor Sort::decompose() const { return take_along_axis(x, argsort(x, axis, descending), axis); }
Tensor Argsort::decompose() const { return first_in_order(x, axis, x.dim(axis), descending); }

std::vector<TensorType> TopK::infer() const {
  require_count(k, x.dim(axis));
  Shape shape = x.shape();
  shape[normalize_axis(axis, x.rank())] = k;
  return {{x.dtype(), shape}, {DType::int64, shape}};
}

std::vector<Tensor> TopK::decompose() const {
  Tensor indices = first_in_order(x, axis, k, largest);
  return {take_along_axis(x, indices, axis), indices};
}

std::vector<TensorType> DistinctRows::infer() const {
  expect_length("the shape", x.shape(), 2);
  TensorType per_row{DType::int64, {x.dim(0)}};
  return {per_row, per_row, per_row, {DType::int64, {1}}};
}

TensorType Unique::infer() const { return unique_types(*this)[0]; }
std::vector<TensorType> UniqueAll::infer() const { return unique_types(*this); }

Tensor Unique::decompose() const { return unique_results(*this)[0]; }
std::vector<Tensor> UniqueAll::decompose() const { return unique_results(*this); }

} // namespace sartor::ops
