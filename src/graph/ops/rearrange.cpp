#include "graph/rules.h"

namespace sartor::ops {
namespace {

/// The operand's shape and the repeats, with ones in front of the shorter.
std::pair<Shape, Shape> aligned(const Tile &op) {
  size_t rank = std::max(op.reps.size(), op.x.shape().size());
  return {joined(Shape(rank - op.x.rank(), 1), op.x.shape()),
          joined(Shape(rank - op.reps.size(), 1), op.reps)};
}

TensorType matrix_type(const Tensor &x) {
  if (x.rank() < 2) fail("x must have rank 2 or more, got ", x.type());
  return x.type();
}

/// Which diagonal each element of a matrix is on.
Tensor diagonals(const Tensor &x) {
  Tensor columns = positions_along(x, -1);
  return columns - positions_along(x, -2);
}

Dim cropped_by(const Dim &amount) { return Dim::max(0 - amount, 0); }

/// For each position of the padded axis, which may lie outside the data, the one to read.
Tensor source_positions(const Tensor &position, const Dim &size, const std::string &mode) {
  if (mode == "edge") return clip(position, 0, size - 1);
  if (mode == "wrap") return remainder(position, Dim::max(size, 1));
  Dim period = Dim::max(size * 2 - 2, 1);
  Tensor phase = remainder(position, period);
  return minimum(phase, period - phase);
}

/// The sizes [batch, shallow channels, block rows, block columns] that both forms share.
template <typename Op>
Shape block_grid(const Op &op, bool is_deep) {
  expect_choice("mode", op.mode, {"DCR", "CRD"});
  if (op.x.rank() != 4) fail("x must have rank 4, got ", op.x.type());
  if (op.block_size < 1) fail("block_size must be 1 or more, got ", op.block_size);
  Shape grid = op.x.shape();
  Dim factor = is_deep ? Dim(op.block_size) * op.block_size : op.block_size;
  for (int64_t axis : is_deep ? Ints{1} : Ints{2, 3}) {
    grid[axis] = op.x.dim(axis) / factor;
    require_equal(op.x.dim(axis), grid[axis] * factor,
                  message("axis ", axis, " ({}) must be a multiple of ", factor, ", such as {}"));
  }
  return grid;
}

/// From [batch, channels, rows, block, columns, block] to the order of the deep form.
Ints deep_order(const std::string &mode) {
  return mode == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
}

Shape split_blocks(const Shape &grid, int64_t block) {
  return {grid[0], grid[1], grid[2], block, grid[3], block};
}

} // namespace

TensorType Tile::infer() const {
  auto [shape, repeats] = aligned(*this);
  for (size_t i = 0; i < shape.size(); ++i) {
    require_size(repeats[i]);
    shape[i] = shape[i] * repeats[i];
  }
  return {x.dtype(), shape};
}

Tensor Tile::decompose() const {
  auto [shape, repeats] = aligned(*this);
  Shape once;
  Shape repeated;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (repeats[i] != 1) {
      once.emplace_back(1);
      repeated.push_back(repeats[i]);
    }
    once.push_back(shape[i]);
    repeated.push_back(shape[i]);
  }
  return reshape(broadcast_to(reshape(x, once), repeated), infer().shape);
}

TensorType Flip::infer() const {
  resolve_axes(axis, x.rank());
  return x.type();
}

Tensor Flip::decompose() const {
  Shape starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  for (int64_t flipped : resolve_axes(axis, x.rank())) {
    starts[flipped] = x.dim(flipped) - 1;
    steps[flipped] = -1;
  }
  return extract(x, starts, x.shape(), steps);
}

TensorType Tril::infer() const { return matrix_type(x); }
TensorType Triu::infer() const { return matrix_type(x); }
Tensor Tril::decompose() const { return where(less_equal(diagonals(x), k), x, 0); }
Tensor Triu::decompose() const { return where(greater_equal(diagonals(x), k), x, 0); }

TensorType PadEnds::infer() const {
  expect_choice("mode", mode, {"constant", "edge", "reflect", "wrap"});
  TensorType type = PadConstant{x, value, Shape(before.size(), 0), Shape(after.size(), 0)}.infer();
  for (int64_t i = 0; i < x.rank(); ++i) {
    require({Relation::at_most, cropped_by(before[i]) + cropped_by(after[i]), x.dim(i),
             "what is cropped ({}) must fit the axis ({})"});
    type.shape[i] = before[i] + x.dim(i) + after[i];
  }
  return type;
}

Tensor PadEnds::decompose() const {
  Shape starts, kept, added_before, added_after;
  for (int64_t i = 0; i < x.rank(); ++i) {
    starts.push_back(cropped_by(before[i]));
    kept.push_back(x.dim(i) - starts[i] - cropped_by(after[i]));
    added_before.push_back(Dim::max(before[i], 0));
    added_after.push_back(Dim::max(after[i], 0));
  }
  Tensor y = extract(x, starts, kept, Ints(x.rank(), 1));
  if (mode == "constant") return pad_constant(y, value, added_before, added_after);
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (added_before[i] == 0 && added_after[i] == 0) continue;
    Tensor position =
        iota(graph_of(x), added_before[i] + kept[i] + added_after[i]) - added_before[i];
    y = take(y, source_positions(position, kept[i], mode), i);
  }
  return y;
}

TensorType DepthToSpace::infer() const {
  Shape grid = block_grid(*this, true);
  return {x.dtype(), {grid[0], grid[1], grid[2] * block_size, grid[3] * block_size}};
}

Tensor DepthToSpace::decompose() const {
  Ints order = deep_order(mode);
  Tensor deep = reshape(x, permute(split_blocks(block_grid(*this, true), block_size), order));
  return reshape(transpose(deep, inverse_permutation(order)), infer().shape);
}

TensorType SpaceToDepth::infer() const {
  Shape grid = block_grid(*this, false);
  return {x.dtype(), {grid[0], grid[1] * block_size * block_size, grid[2], grid[3]}};
}

Tensor SpaceToDepth::decompose() const {
  Tensor blocks = reshape(x, split_blocks(block_grid(*this, false), block_size));
  return reshape(transpose(blocks, deep_order(mode)), infer().shape);
}

} // namespace sartor::ops
