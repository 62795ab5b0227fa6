#include "graph/gradients.h"

namespace sartor {

Ints permutation_of(const ops::Transpose &transpose) {
  int64_t rank = transpose.x.rank();
  Ints axes = axis_range(0, rank);
  std::ranges::reverse(axes);
  if (!transpose.axes.list) return axes;
  axes = *transpose.axes.list;
  if (std::ssize(resolve_axes(axes, rank)) != rank)
    fail("the permutation must have ", rank, " axes, got ", axes);
  for (int64_t &axis : axes) axis = normalize_axis(axis, rank);
  return axes;
}

} // namespace sartor

namespace sartor::ops {
namespace {

Shape with_kept_sizes(const ReshapeKeeping &op) {
  Shape shape = op.shape;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (i >= op.x.rank()) {
      if (shape[i] == 0) fail("a size of 0 needs an axis of ", op.x.type(), ", got ", op.shape);
    } else if (shape[i] != -1 && shape[i] != op.x.dim(i)) {
      require_size(shape[i]);
      shape[i] = shape[i] + Dim::max(1 - shape[i], 0) * op.x.dim(i);
    }
  }
  return shape;
}

TensorType common_type(const std::vector<Tensor> &arrays) {
  if (arrays.empty()) fail("expected at least one tensor, got none");
  TensorType type = arrays[0].type();
  for (const Tensor &array : arrays) {
    if (array.rank() != arrays[0].rank())
      fail("operands must have one rank, got ", arrays[0].type(), " and ", array.type());
    for (int64_t i = 0; i < array.rank(); ++i)
      type.shape[i] = require_equal(type.shape[i], array.dim(i),
                                    message("the sizes of axis ", i, " ({} and {}) must match"));
  }
  return type;
}

/// Undoes a broadcast from `size`, which is known only at run time to be 1 or the axis's size.
Tensor sum_where_one(const Tensor &x, int64_t axis, const Dim &size) {
  Shape after(x.rank(), 0);
  after[axis] = size - x.dim(axis);
  Tensor kept = pad_ends(x, 0, Shape(x.rank(), 0), after, "constant");
  Tensor total = sum(x, axis, true);
  return where(equal(sizes(graph_of(x), {size}), 1), total, kept);
}

} // namespace

TensorType Reshape::infer() const {
  Shape result = shape;
  Dim count = element_count(x.shape());
  if (std::ranges::count(shape, Dim(-1)) > 1) fail("at most one size may be -1, got ", shape);
  for (const Dim &size : shape)
    if (size != -1) require_size(size);
  if (auto open = std::ranges::find(result, Dim(-1)); open != result.end()) {
    *open = 1;
    Dim known = element_count(result);
    if (known == 0) fail("a size of -1 needs the others to be above 0, got ", shape);
    *open = count / known;
  }
  require_equal(element_count(result), count,
                "the new shape's elements ({}) must equal the operand's ({})");
  return {x.dtype(), result};
}

TensorType ReshapeKeeping::infer() const { return Reshape{x, with_kept_sizes(*this)}.infer(); }
Tensor ReshapeKeeping::decompose() const { return reshape(x, infer().shape); }

TensorType ReshapeLike::infer() const { return Reshape{x, like.shape()}.infer(); }
Tensor ReshapeLike::decompose() const { return reshape(x, like.shape()); }

TensorType Flatten::infer() const {
  Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  int64_t rank = std::ssize(shape);
  int64_t first = normalize_axis(start_axis, rank);
  int64_t end = normalize_axis(end_axis, rank) + 1;
  if (first >= end)
    fail("start_axis must not come after end_axis, got ", start_axis, " and ", end_axis);
  return {x.dtype(),
          joined(sublist(shape, 0, first), Shape{element_count(sublist(shape, first, end))},
                 sublist(shape, end, rank))};
}

Tensor Flatten::decompose() const { return reshape(x, infer().shape); }

TensorType Transpose::infer() const {
  return {x.dtype(), permute(x.shape(), permutation_of(*this))};
}

TensorType BroadcastTo::infer() const {
  for (const Dim &size : shape) require_size(size);
  require_broadcasts_to(x.shape(), shape);
  return {x.dtype(), shape};
}

TensorType SumTo::infer() const {
  for (const Dim &size : shape) require_size(size);
  require_broadcasts_to(shape, x.shape());
  return {x.dtype(), shape};
}

Tensor SumTo::decompose() const {
  Shape target = joined(Shape(x.rank() - shape.size(), 1), shape);
  Ints summed;
  for (int64_t i = 0; i < x.rank(); ++i)
    if (target[i] == 1 && x.dim(i) != 1) summed.push_back(i);
  Tensor y = summed.empty() ? x : sum(x, summed, true);
  for (int64_t i = 0; i < x.rank(); ++i)
    if (!target[i].is_constant() && target[i] != y.dim(i)) y = sum_where_one(y, i, target[i]);
  return reshape(y, shape);
}

TensorType Squeeze::infer() const {
  if (!axis.list && !to_static(x.shape()))
    fail("the axes must be given where sizes are symbolic, got none for ", x.type());
  Ints axes = resolve_axes(axis, x.rank());
  Shape shape;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (axis.list ? !contains(axes, i) : x.dim(i) != 1)
      shape.push_back(x.dim(i));
    else
      require_equal(x.dim(i), 1, "the size of a squeezed axis ({}) must be {}");
  }
  return {x.dtype(), shape};
}

Tensor Squeeze::decompose() const { return reshape(x, infer().shape); }

TensorType ExpandDims::infer() const {
  if (!axis.list) fail("expected the axes to insert, got none");
  Shape shape = x.shape();
  for (int64_t position : resolve_axes(axis, x.rank() + std::ssize(*axis.list)))
    shape.insert(shape.begin() + position, 1);
  return {x.dtype(), shape};
}

Tensor ExpandDims::decompose() const { return reshape(x, infer().shape); }

TensorType Concatenate::infer() const {
  if (arrays.empty()) fail("expected at least one tensor, got none");
  TensorType type = arrays[0].type();
  int64_t along = normalize_axis(axis, arrays[0].rank());
  type.shape[along] = 0;
  for (const Tensor &array : arrays) {
    if (array.rank() != arrays[0].rank())
      fail("operands must have one rank, got ", arrays[0].type(), " and ", array.type());
    for (int64_t i = 0; i < array.rank(); ++i) {
      Dim &size = type.shape[i];
      size = i == along
                 ? size + array.dim(i)
                 : require_equal(size, array.dim(i),
                                 message("the sizes of axis ", i, " ({} and {}) must match"));
    }
  }
  return type;
}

TensorType Stack::infer() const {
  TensorType type = common_type(arrays);
  int64_t along = normalize_axis(axis, arrays[0].rank() + 1);
  type.shape.insert(type.shape.begin() + along, arrays.size());
  return type;
}

Tensor Stack::decompose() const {
  Shape shape = infer().shape;
  shape[normalize_axis(axis, std::ssize(shape))] = 1;
  std::vector<Tensor> parts;
  parts.reserve(arrays.size());
  for (const Tensor &array : arrays) parts.push_back(reshape(array, shape));
  return concatenate(parts, axis);
}

TensorType Interleave::infer() const {
  TensorType type = common_type(arrays);
  Dim &size = type.shape[normalize_axis(axis, arrays[0].rank())];
  size = size * arrays.size();
  return type;
}

Tensor Interleave::decompose() const {
  return reshape(stack(arrays, normalize_axis(axis, arrays[0].rank()) + 1), infer().shape);
}

TensorType PadConstant::infer() const {
  if (value.rank() != 0) fail("the padding must be a scalar, got ", value.type());
  expect_length("before", before, x.rank());
  expect_length("after", after, x.rank());
  TensorType type = x.type();
  for (int64_t i = 0; i < x.rank(); ++i) {
    require_size(before[i]);
    require_size(after[i]);
    type.shape[i] = before[i] + x.dim(i) + after[i];
  }
  return type;
}

Reshape::Gradients Reshape::gradient(const Tensor &, const Tensor &dy) const {
  return {reshape(dy, x.shape())};
}

Transpose::Gradients Transpose::gradient(const Tensor &, const Tensor &dy) const {
  return {transpose(dy, inverse_permutation(permutation_of(*this)))};
}

BroadcastTo::Gradients BroadcastTo::gradient(const Tensor &, const Tensor &dy) const {
  return {unbroadcast(dy, x.shape())};
}

Concatenate::Gradients Concatenate::gradient(const Tensor &, const Tensor &dy) const {
  Shape sizes;
  for (const Tensor &array : arrays) sizes.push_back(array.dim(axis));
  return {split(dy, 0, axis, sizes)};
}

PadConstant::Gradients PadConstant::gradient(const Tensor &, const Tensor &dy) const {
  Ints steps(x.rank(), 1);
  Tensor is_padding = pad_constant(
      broadcast_to(constant(graph_of(x), Array::scalar(false)), x.shape()), true, before, after);
  return {slice_view(dy, before, x.shape(), steps), sum(where(is_padding, dy, 0))};
}

} // namespace sartor::ops
