// Ops that select elements, and so have data-dependent result sizes.
#include "graph/rules.h"

namespace sartor::ops {
namespace {

std::vector<TensorType> positions_in(const Tensor &x) {
  return {{DType::int64, {element_count(x.shape())}}, {DType::int64, {1}}};
}

/// Binds `count`, and drops the padding.
Tensor found_positions(const std::vector<Tensor> &positions_and_count, const Dim &count) {
  bind_values(positions_and_count[1], {count});
  return slice_view(positions_and_count[0], {0}, {count}, {1});
}

/// The index along each axis.
std::vector<Tensor> unravel(Tensor positions, const Shape &shape) {
  std::vector<Tensor> indices(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    Tensor outer = truncate_divide(positions, Dim::max(shape[axis], 1));
    indices[axis] = positions - outer * shape[axis];
    positions = outer;
  }
  indices[0] = positions;
  return indices;
}

template <typename Op>
void require_scored_boxes(const Op &op) {
  if (op.boxes.rank() != 3 || op.scores.rank() != 3)
    fail("boxes and scores must have rank 3, got ", op.boxes.type(), " and ", op.scores.type());
  require_equal(op.boxes.dim(2), 4, "a box's numbers ({}) must be {}");
  require_equal(op.scores.dim(0), op.boxes.dim(0),
                "the scores' batch ({}) must equal the boxes' ({})");
  require_equal(op.scores.dim(2), op.boxes.dim(1),
                "a class's scores ({}) must equal the boxes ({})");
  for (const Tensor &limit : {op.iou_threshold, op.max_per_class, op.score_threshold})
    if (limit && limit.rank() != 0) fail("the limits must be scalars, got ", limit.type());
}

} // namespace

std::vector<TensorType> TruePositions::infer() const { return positions_in(flags); }

std::vector<TensorType> Nonzero::infer() const {
  if (x.rank() == 0) fail("x must have rank 1 or more, got ", x.type());
  return std::vector(x.rank(), TensorType{DType::int64, {count}});
}

std::vector<Tensor> Nonzero::decompose() const {
  return unravel(found_positions(true_positions(astype(x, DType::boolean)), count), x.shape());
}

TensorType Compress::infer() const {
  if (condition.rank() != 1) fail("the condition must have rank 1, got ", condition.type());
  if (!axis.list) return {x.dtype(), {count}};
  expect_length("axis", *axis.list, 1);
  TensorType type = x.type();
  type.shape[normalize_axis(axis.list->front(), x.rank())] = count;
  return type;
}

Tensor Compress::decompose() const {
  Tensor positions = found_positions(true_positions(condition), count);
  if (axis.list) return take(x, positions, axis.list->front());
  return take(reshape(x, {element_count(x.shape())}), positions, 0);
}

std::vector<TensorType> SurvivingBoxes::infer() const {
  require_scored_boxes(*this);
  return positions_in(scores);
}

TensorType NonMaxSuppression::infer() const {
  require_scored_boxes(*this);
  return {DType::int64, {count, 3}};
}

Tensor NonMaxSuppression::decompose() const {
  Operand most = max_per_class ? Operand(max_per_class) : Operand(boxes.dim(1));
  Tensor positions = found_positions(
      surviving_boxes(boxes, scores, iou_threshold, most, score_threshold, centered), count);
  return concatenate(unravel(reshape(positions, {count, 1}), scores.shape()), 1);
}

} // namespace sartor::ops
