#include "graph/gradients.h"

#include "support/dtype/element.h"

namespace sartor::ops {
namespace {

void expect_reduction(const std::string &reduction, const Tensor &x) {
  expect_choice("reduction", reduction, {"set", "add", "multiply", "min", "max"});
  if (is_complex(x.dtype())) expect_choice("a complex reduction", reduction, {"set", "add"});
  if (is_storage(x.dtype())) expect_choice("a storage type's reduction", reduction, {"set"});
}

void require_room(const Tensor &indices, const Dim &size) {
  require({Relation::at_most, Dim::min(element_count(indices.shape()), 1), size,
           "updating an entry needs an axis of size {} or more, got {}"});
}

Shape with_size(Shape shape, int64_t axis, const Dim &size) {
  shape[axis] = size;
  return shape;
}

Tensor scatter_update_by(const std::string &reduction, const Tensor &x, const Tensor &indices,
                         const Tensor &updates, int64_t axis) {
  auto on_parts = [&](auto part) {
    Tensor data = part(x);
    return scatter_update_by(reduction, data, indices, part(updates), axis);
  };
  if (is_complex(x.dtype())) {
    Tensor real_part = on_parts([](const Tensor &t) { return real(t); });
    return complex(real_part, on_parts([](const Tensor &t) { return imag(t); }));
  }
  // Move a half-precision tensor, such as a KV cache, as raw bits: widening would double the
  // traffic.
  if (reduction == "set" && is_half_float(x.dtype())) {
    Tensor bits = on_parts([](const Tensor &t) { return bit_cast(t, DType::uint16); });
    Tensor y = bit_cast(bits, x.dtype());
    return reroute(y, scatter_update(x, indices, updates, axis, ReduceKind::set));
  }
  if (reduction != "set" && x.dtype() == DType::boolean) {
    Tensor bytes = astype(x, DType::uint8);
    ReduceKind kind = reduction == "add" || reduction == "max" ? ReduceKind::max : ReduceKind::min;
    return not_equal(scatter_update(bytes, indices, astype(updates, DType::uint8), axis, kind), 0);
  }
  ReduceKind kind = reduction == "add"        ? ReduceKind::sum
                    : reduction == "multiply" ? ReduceKind::prod
                                              : parse_reduce_kind(reduction);
  return scatter_update(x, indices, updates, axis, kind);
}

Shape taken_shape(const Scatter &op) {
  int64_t axis = normalize_axis(op.axis, op.x.rank());
  return joined(sublist(op.x.shape(), 0, axis), op.indices.shape(),
                sublist(op.x.shape(), axis + 1, op.x.rank()));
}

Shape taken_shape(const ScatterAlongAxis &op) {
  return with_size(op.x.shape(), normalize_axis(op.axis, op.x.rank()), op.indices.dim(op.axis));
}

/// Maps values between the updates of a `scatter_update` and their destinations.
struct Places {
  const ScatterUpdate &op;

  Tensor at_updates(const Tensor &places) const {
    const Dim &count = op.updates.dim(op.axis);
    Tensor picked =
        op.indices.shape() == with_size(Shape(op.x.rank(), 1), op.axis, count)
            ? take(places, reshape(op.indices, {count}), op.axis)
            : take_along_axis(places, broadcast_to(op.indices, op.updates.shape()), op.axis);
    return reshape(picked, op.updates.shape());
  }
  Tensor combined(const Tensor &start, const Tensor &updates, ReduceKind kind) const {
    return scatter_update(start, op.indices, broadcast_to(updates, op.updates.shape()), op.axis,
                          kind);
  }
  Tensor count(const Tensor &of_data, const Tensor &of_updates) const {
    Tensor start = astype(of_data, op.x.dtype());
    return combined(start, astype(of_updates, op.x.dtype()), ReduceKind::sum);
  }
};

/// Each factor gets the product of the others, which is 0 where one of those is.
ScatterUpdate::Gradients factor_gradients(const ScatterUpdate &op, const Tensor &dy) {
  Places places{op};
  std::array is_zero{equal(op.x, 0), equal(op.updates, 0)};
  std::array divisors{where(is_zero[0], 1, op.x), where(is_zero[1], 1, op.updates)};
  Tensor zeros = places.count(is_zero[0], is_zero[1]);
  Tensor product = dy * places.combined(divisors[0], divisors[1], ReduceKind::prod);
  auto share = [&](int side, const Tensor &all, const Tensor &count) {
    Tensor has_no_other_zero = equal(count, astype(is_zero[side], op.x.dtype()));
    return where(has_no_other_zero, all / divisors[side], 0);
  };
  std::array picked{places.at_updates(product), places.at_updates(zeros)};
  return {.x = share(0, product, zeros), .updates = share(1, picked[0], picked[1])};
}

} // namespace

TensorType ScatterUpdate::infer() const {
  expect_reduce_kind(
      kind, {ReduceKind::set, ReduceKind::sum, ReduceKind::prod, ReduceKind::max, ReduceKind::min});
  if (kind != ReduceKind::set && x.dtype() == DType::boolean)
    fail("bools can only be set, got the kind ", quote(to_text(kind)));
  if (axis != normalize_axis(axis, x.rank())) fail("the axis must be counted from 0, got ", axis);
  expect_length("the indices' shape", indices.shape(), x.rank());
  expect_length("the updates' shape", updates.shape(), x.rank());
  for (int64_t i = 0; i < x.rank(); ++i)
    if (i != axis)
      require_equal(updates.dim(i), x.dim(i), "the updates' size ({}) must equal the data's ({})");
  require_broadcasts_to(indices.shape(), updates.shape());
  return x.type();
}

TensorType Scatter::infer() const {
  expect_reduction(reduction, x);
  require_room(indices, x.dim(axis));
  require_broadcasts_to(updates.shape(), taken_shape(*this));
  return x.type();
}

Tensor Scatter::decompose() const {
  int64_t along = normalize_axis(axis, x.rank());
  Dim count = element_count(indices.shape());
  Tensor entries =
      reshape(broadcast_to(updates, taken_shape(*this)), with_size(x.shape(), along, count));
  return scatter_update_by(
      reduction, x, reshape(indices, with_size(Shape(x.rank(), 1), along, count)), entries, along);
}

TensorType ScatterAlongAxis::infer() const {
  expect_reduction(reduction, x);
  if (indices.rank() != x.rank())
    fail("indices must have rank ", x.rank(), ", got ", indices.type());
  require_room(indices, x.dim(axis));
  require_broadcasts_to(indices.shape(), taken_shape(*this));
  require_broadcasts_to(updates.shape(), taken_shape(*this));
  return x.type();
}

Tensor ScatterAlongAxis::decompose() const {
  return scatter_update_by(reduction, x, indices, broadcast_to(updates, taken_shape(*this)),
                           normalize_axis(axis, x.rank()));
}

TensorType ScatterNd::infer() const {
  expect_reduction(reduction, x);
  if (x.rank() == 0 || indices.rank() == 0)
    fail("x and indices must have rank 1 or more, got ", x.type(), " and ", indices.type());
  require_broadcasts_to(updates.shape(), GatherNd{x, indices, 0}.infer().shape);
  return x.type();
}

Tensor ScatterNd::decompose() const {
  auto [rows, row_numbers] = indexed_rows(GatherNd{x, indices, 0});
  return reshape(scatter(rows, row_numbers, updates, 0, reduction), x.shape());
}

ScatterUpdate::Gradients ScatterUpdate::gradient(const Tensor &y, const Tensor &dy) const {
  Places places{*this};
  if (kind == ReduceKind::sum || element_count(updates.shape()) == 0)
    return {.x = dy, .updates = kind == ReduceKind::sum ? places.at_updates(dy) : Tensor()};
  if (kind == ReduceKind::prod) return factor_gradients(*this, dy);
  if (kind == ReduceKind::set) {
    Tensor turn = positions_along(updates, axis);
    Tensor last =
        places.combined(broadcast_to(scalar_like(turn, -1), x.shape()), turn, ReduceKind::set);
    Tensor stays = equal(places.at_updates(last), turn);
    return {.x = where(less(last, 0), dy, 0), .updates = where(stays, places.at_updates(dy), 0)};
  }
  std::array is_taken{equal(x, y), equal(updates, places.at_updates(y))};
  Tensor share = dy / places.count(is_taken[0], is_taken[1]);
  return {.x = where(is_taken[0], share, 0),
          .updates = where(is_taken[1], places.at_updates(share), 0)};
}

} // namespace sartor::ops
