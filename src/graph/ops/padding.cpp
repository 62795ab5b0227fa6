#include "graph/ops/padding.h"

#include "graph/spatial/interpolation.h"
#include "sartor/pad.h"

namespace sartor {

Shape cropped_shape(Shape shape, const Shape &before, const Shape &after) {
  expect_length("before", before, std::ssize(shape));
  expect_length("after", after, std::ssize(shape));
  for (size_t i = 0; i < shape.size(); ++i) {
    require_size(before[i]);
    require_size(after[i]);
    require({Relation::at_most, before[i] + after[i], shape[i],
             "what is cropped ({}) must fit the axis ({})"});
    shape[i] = shape[i] - before[i] - after[i];
  }
  return shape;
}

Tensor pad(const Tensor &x, const std::vector<PadWidth> &pad_width, const std::string &mode,
           const Operand &constant_values, std::source_location site) {
  Shape before, after;
  for (const PadWidth &width : pad_width) {
    before.push_back(width.before);
    after.push_back(width.after);
  }
  if (x && pad_width.size() == 1) {
    before.assign(x.rank(), pad_width[0].before);
    after.assign(x.rank(), pad_width[0].after);
  }
  return call_builder({ops::Pad::def,
                       {{x}, {constant_values}},
                       {before, after, mode},
                       {},
                       {},
                       describe_site(site)})[0];
}

} // namespace sartor

namespace sartor::ops {
namespace {

/// How far each amount goes in the direction of `sign`.
Shape extents(Shape amounts, int64_t sign) {
  for (Dim &amount : amounts) amount = Dim::max(amount * sign, 0);
  return amounts;
}

/// Maps each position of the padded axis, which may lie outside the data, to the position to read.
Tensor source_positions(const Tensor &position, const Dim &size, const std::string &mode) {
  if (mode == "edge") return clip(position, 0, size - 1);
  if (mode == "wrap") return remainder(position, Dim::max(size, 1));
  bool repeats_edge = mode == "symmetric";
  Dim period = Dim::max(repeats_edge ? size * 2 : size * 2 - 2, 1);
  Tensor phase = remainder(position, period);
  return minimum(phase, (repeats_edge ? period - 1 : period) - phase);
}

Tensor pad_with_constant(const PadEnds &op) {
  Shape result = op.infer().shape;
  Shape starts = extents(op.before, -1);
  Shape dropped = extents(op.after, -1);
  Shape before = extents(op.before, 1);
  Shape kept, after;
  for (int64_t i = 0; i < op.x.rank(); ++i) {
    kept.push_back(Dim::max(op.x.dim(i) - starts[i] - dropped[i], 0));
    starts[i] = Dim::min(starts[i], op.x.dim(i));
    before[i] = Dim::min(before[i], Dim::max(result[i], 0));
    after.push_back(result[i] - before[i] - kept[i]);
  }
  return pad_constant(slice_view(op.x, starts, kept, Ints(op.x.rank(), 1)), op.value, before,
                      after);
}

} // namespace

TensorType Pad::infer() const {
  expect_length("pad_width", before, x.rank());
  for (const Dim &width : joined(before, after)) require_size(width);
  return PadEnds{x, constant_values, before, after, mode}.infer();
}

Tensor Pad::decompose() const { return pad_ends(x, constant_values, before, after, mode); }

TensorType Crop::infer() const { return {x.dtype(), cropped_shape(x.shape(), before, after)}; }
Tensor Crop::decompose() const { return slice_view(x, before, infer().shape, Ints(x.rank(), 1)); }

TensorType PadEnds::infer() const {
  expect_choice("mode", mode, {"constant", "edge", "reflect", "symmetric", "wrap"});
  TensorType type = PadConstant{x, value, Shape(before.size(), 0), Shape(after.size(), 0)}.infer();
  for (int64_t i = 0; i < x.rank(); ++i) {
    require({Relation::at_most, 0 - before[i] - after[i], x.dim(i),
             "what is cropped ({}) must fit the axis ({})"});
    type.shape[i] = before[i] + x.dim(i) + after[i];
  }
  if (mode == "constant") return type;
  Shape kept = cropped_shape(x.shape(), extents(before, -1), extents(after, -1));
  for (int64_t i = 0; i < x.rank(); ++i)
    require({Relation::at_most, Dim::min(type.shape[i], 1), kept[i],
             message("the mode ", mode, " needs an axis of size {} or more, got {}")});
  return type;
}

Tensor PadEnds::decompose() const {
  if (mode == "constant") return pad_with_constant(*this);
  Shape result = infer().shape;
  Tensor y = crop(x, extents(before, -1), extents(after, -1));
  std::map<int64_t, Tensor> picks;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (y.dim(i) == result[i]) continue;
    Tensor position = iota(graph_of(x), result[i]) - Dim::max(before[i], 0);
    picks[i] = source_positions(position, y.dim(i), mode);
  }
  return take_each(y, picks);
}

} // namespace sartor::ops
