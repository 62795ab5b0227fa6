#include "graph/ops/padding.h"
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

void expect_positive(std::string_view name, int64_t value) {
  if (value < 1) fail(name, " must be 1 or more, got ", value);
}

/// How many times `factor` goes into an axis, which it must divide.
Dim divided(const Shape &shape, int64_t axis, const Dim &factor) {
  Dim count = shape[axis] / factor;
  require_equal(shape[axis], count * factor,
                message("axis ", axis, " ({}) must be a multiple of ", factor, ", such as {}"));
  return count;
}

/// The sizes that the space and depth forms share: [..., channels of the space form, block rows,
/// block columns].
Shape block_grid(const Tensor &x, int64_t block, bool is_deep) {
  Shape grid = x.shape();
  int64_t channels = x.rank() - 3;
  for (int64_t axis : is_deep ? Ints{channels} : Ints{channels + 1, channels + 2})
    grid[axis] = divided(grid, axis, is_deep ? Dim(block) * block : block);
  return grid;
}

template <typename Op>
Shape block_grid(const Op &op, bool is_deep) {
  expect_choice("mode", op.mode, {"DCR", "CRD"});
  if (op.x.rank() != 4) fail("x must have rank 4, got ", op.x.type());
  expect_positive("block_size", op.block_size);
  return block_grid(op.x, op.block_size, is_deep);
}

template <typename Op>
Shape pixel_grid(const Op &op, bool is_deep) {
  if (op.x.rank() < 3) fail("x must have rank 3 or more, got ", op.x.type());
  expect_positive("factor", op.factor);
  return block_grid(op.x, op.factor, is_deep);
}

/// `x` with exactly one axis before its last three.
Tensor as_images(const Tensor &x) {
  int64_t channels = x.rank() - 3;
  return reshape(x, joined(Shape{element_count(sublist(x.shape(), 0, channels))},
                           sublist(x.shape(), channels, x.rank())));
}

/// The permutation from [batch, channels, rows, block, columns, block] to the depth form.
Ints deep_order(const std::string &mode) {
  return mode == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
}

Shape split_blocks(const Shape &grid, int64_t block) {
  return {grid[0], grid[1], grid[2], block, grid[3], block};
}

struct Margins {
  Shape before, after;
};

/// The amounts for every axis of `x`, from those of its spatial axes.
Margins block_margins(const Tensor &x, const Ints &block_shape, std::string_view name,
                      const Shape &amounts) {
  if (x.rank() < 3) fail("x must have rank 3 or more, got ", x.type());
  int64_t spatial = x.rank() - 2;
  expect_length("block_shape", block_shape, spatial);
  for (int64_t block : block_shape) expect_positive("each of block_shape", block);
  Shape listed = amounts.empty() ? Shape(2 * spatial, 0) : amounts;
  expect_length(name, listed, 2 * spatial);
  for (const Dim &amount : listed) require_size(amount);
  return {joined(Shape(2, 0), sublist(listed, 0, spatial)),
          joined(Shape(2, 0), sublist(listed, spatial, 2 * spatial))};
}

/// [batch, channels, then the count and the size of the blocks along each spatial axis].
Shape split_space(const Dim &batch, const Shape &batched, const Ints &block_shape) {
  Shape split{batch, batched[1]};
  for (size_t i = 0; i < block_shape.size(); ++i)
    split.insert(split.end(), {batched[i + 2], block_shape[i]});
  return split;
}

/// From the axes of `split_space` to [places in the block..., batch, channels, blocks...].
Ints batched_order(int64_t spatial) {
  Ints places, blocks;
  for (int64_t i = 0; i < spatial; ++i) {
    blocks.push_back(2 + 2 * i);
    places.push_back(3 + 2 * i);
  }
  return joined(places, Ints{0, 1}, blocks);
}

Shape uncropped_shape(const BatchToSpace &op) {
  Shape shape = op.x.shape();
  shape[0] = divided(shape, 0, element_count(op.block_shape));
  for (int64_t i = 2; i < op.x.rank(); ++i) shape[i] = shape[i] * op.block_shape[i - 2];
  return shape;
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
  return slice_view(x, starts, x.shape(), steps);
}

TensorType Tril::infer() const { return matrix_type(x); }
TensorType Triu::infer() const { return matrix_type(x); }
Tensor Tril::decompose() const { return where(less_equal(diagonals(x), k), x, 0); }
Tensor Triu::decompose() const { return where(greater_equal(diagonals(x), k), x, 0); }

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

TensorType PixelShuffle::infer() const {
  Shape shape = pixel_grid(*this, true);
  for (int64_t axis : {x.rank() - 2, x.rank() - 1}) shape[axis] = shape[axis] * factor;
  return {x.dtype(), shape};
}

Tensor PixelShuffle::decompose() const {
  return reshape(depth_to_space(as_images(x), factor, "CRD"), infer().shape);
}

TensorType PixelUnshuffle::infer() const {
  Shape shape = pixel_grid(*this, false);
  shape[x.rank() - 3] = shape[x.rank() - 3] * factor * factor;
  return {x.dtype(), shape};
}

Tensor PixelUnshuffle::decompose() const {
  return reshape(space_to_depth(as_images(x), factor, "CRD"), infer().shape);
}

TensorType ChannelShuffle::infer() const {
  expect_positive("groups", groups);
  divided(x.shape(), normalize_axis(axis, x.rank()), groups);
  return x.type();
}

Tensor ChannelShuffle::decompose() const {
  int64_t along = normalize_axis(axis, x.rank());
  Shape grouped = x.shape();
  grouped[along] = x.dim(along) / groups;
  grouped.insert(grouped.begin() + along, groups);
  Ints order = axis_range(0, x.rank() + 1);
  std::swap(order[along], order[along + 1]);
  return reshape(transpose(reshape(x, grouped), order), x.shape());
}

TensorType SpaceToBatch::infer() const {
  auto [before, after] = block_margins(x, block_shape, "pads", pads);
  Shape shape = x.shape();
  shape[0] = shape[0] * element_count(block_shape);
  for (int64_t i = 2; i < x.rank(); ++i) {
    shape[i] = before[i] + shape[i] + after[i];
    shape[i] = divided(shape, i, block_shape[i - 2]);
  }
  return {x.dtype(), shape};
}

Tensor SpaceToBatch::decompose() const {
  auto [before, after] = block_margins(x, block_shape, "pads", pads);
  Shape shape = infer().shape;
  Tensor padded = pads.empty() ? x : pad_constant(x, 0, before, after);
  Tensor blocks = reshape(padded, split_space(x.dim(0), shape, block_shape));
  return reshape(transpose(blocks, batched_order(x.rank() - 2)), shape);
}

TensorType BatchToSpace::infer() const {
  auto [before, after] = block_margins(x, block_shape, "crops", crops);
  return {x.dtype(), cropped_shape(uncropped_shape(*this), before, after)};
}

Tensor BatchToSpace::decompose() const {
  auto [before, after] = block_margins(x, block_shape, "crops", crops);
  Shape whole = uncropped_shape(*this);
  Ints order = batched_order(x.rank() - 2);
  Tensor blocks = reshape(x, permute(split_space(whole[0], x.shape(), block_shape), order));
  return crop(reshape(transpose(blocks, inverse_permutation(order)), whole), before, after);
}

} // namespace sartor::ops
