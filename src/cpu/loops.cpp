// The generic stitched loop: any pointwise ops and lookups over any strides.
#include "cpu/generators.h"

#include "base/integer.h"
#include "cpu/expression.h"

namespace sartor::cpu {
namespace {

// Long rows are cut into tiles of this many elements, so that threads can share one.
constexpr int64_t tile_elements = 2048;

std::vector<Piece> concatenated_pieces(const ops::Concatenate &op, const StridedView &store) {
  int64_t axis = normalize_axis(op.axis, std::ssize(store.shape));
  Shape corner(store.shape.size(), 0);
  Shape sizes = store.shape;
  std::vector<Piece> pieces;
  for (const Tensor &array : op.arrays) {
    sizes[axis] = array.dim(axis);
    pieces.push_back({array, store.window(corner, sizes)});
    corner[axis] = corner[axis] + sizes[axis];
  }
  return pieces;
}

/// Peels a slab off either end of each axis, and what is left is the operand.
std::vector<Piece> padded_pieces(const ops::PadConstant &op, StridedView rest) {
  std::vector<Piece> pieces;
  for (int64_t axis = 0; axis < op.x.rank(); ++axis) {
    auto slab = [&](const Dim &start, const Dim &size) {
      Shape corner(rest.shape.size(), 0);
      Shape sizes = rest.shape;
      corner[axis] = start;
      sizes[axis] = size;
      return rest.window(corner, sizes);
    };
    pieces.push_back({op.value, slab(0, op.before[axis])});
    pieces.push_back({op.value, slab(op.before[axis] + op.x.dim(axis), op.after[axis])});
    rest = slab(op.before[axis], op.x.dim(axis));
  }
  pieces.push_back({op.x, rest});
  return pieces;
}

} // namespace

std::vector<Piece> pieces_of(const Region &region) {
  if (!region.core) return {{region.computed, region.store}};
  if (auto deposit = region.core->as<ops::Deposit>()) return {{deposit->x, region.store}};
  auto concatenation = region.core->as<ops::Concatenate>();
  std::vector<Piece> pieces =
      concatenation ? concatenated_pieces(*concatenation, region.store)
                    : padded_pieces(ops::PadConstant::read(region.core->args()), region.store);
  std::erase_if(pieces, [](const Piece &piece) { return element_count(piece.target.shape) == 0; });
  return pieces;
}

void generate_loop(Kernel &kernel, const Piece &piece) {
  const Shape &shape = piece.target.shape;
  Expression expression(kernel, piece.value, shape);
  Access output{kernel.output().base, piece.target};
  MergedAxes tiles = merge_axes(shape, axis_range(0, std::ssize(shape)),
                                joined(expression.views(), std::vector{output.view}));
  MergedAxis row = pop_innermost(tiles);
  int width = kernel.target.lanes(piece.value.dtype());
  Dim parts = ceil_divide(row.size, tile_elements);
  Dim vectors = total_size(tiles) * ceil_divide(row.size, width);

  kernel.for_each_tile(
      total_size(tiles) * parts, vectors * (expression.cost() + 2), [&](const Value &tile) {
        auto [row_number, part] = split_index(tile, parts);
        Position start = Position::of(row_number, tiles);
        for_each_vector(Span::part(row, part, tile_elements), width,
                        [&](const Value &index, const Lanes &lanes) {
                          Position position = start.at(row.axis, index);
                          store(output, position, lanes, expression.emit(position, lanes));
                        });
      });
}

} // namespace sartor::cpu
