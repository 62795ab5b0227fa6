#include "graph/rules.h"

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

TensorType Transpose::infer() const {
  return {x.dtype(), permute(x.shape(), permutation_of(*this))};
}

TensorType BroadcastTo::infer() const {
  for (const Dim &size : shape) require_size(size);
  require_broadcasts_to(x.shape(), shape);
  return {x.dtype(), shape};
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

} // namespace sartor::ops
