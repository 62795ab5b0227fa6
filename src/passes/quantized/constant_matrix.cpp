#include "passes/quantized/constant_matrix.h"

#include "passes/quantized/lazy_weights.h"
#include "support/integer.h"

namespace sartor {
namespace {

/// The offset of the part's first element in memory, and the number from there to its last.
std::pair<int64_t, int64_t> extent_of(const MatrixPart &part) {
  const MatrixLayout &layout = part.layout;
  auto [top, bottom] = std::ranges::minmax(
      std::span(layout.row_starts).subspan(part.first_row, part.end_row - part.first_row));
  auto [left, right] = std::minmax(
      {part.first_column * layout.column_step, (part.end_column - 1) * layout.column_step});
  return {top + left, bottom + right + 1 - top - left};
}

/// Cuts the matrix across the axis that is the outer one in memory.
std::vector<MatrixPart> cut_into_parts(const MatrixLayout &layout, int64_t column_unit) {
  int64_t rows = layout.rows(), columns = layout.columns;
  std::vector<MatrixPart> parts;
  if (std::abs(layout.column_step) >= extent_of({layout, 0, rows, 0, 1}).second) {
    int64_t step = round_up(ceil_divide(chunk_elements, rows), column_unit);
    for (int64_t first = 0; first < columns; first += step)
      parts.push_back({layout, 0, rows, first, std::min(first + step, columns)});
  } else {
    int64_t step = ceil_divide(chunk_elements, columns);
    for (int64_t first = 0; first < rows; first += step)
      parts.push_back({layout, first, std::min(first + step, rows), 0, columns});
  }
  return parts;
}

} // namespace

MatrixLayout::MatrixLayout(const StridedView &view)
    : columns(view.shape.back().value()), column_step(view.strides.back().value()) {
  int64_t axes = std::ssize(view.shape) - 1, first = view.offset.value();
  Ints strides = evaluate(sublist(view.strides, 0, axes), {});
  for_each_index(evaluate(sublist(view.shape, 0, axes), {}),
                 [&](const Ints &index) { row_starts.push_back(first + dot(index, strides)); });
}

std::optional<ConstantMatrix> ConstantMatrix::of(const Tensor &x) {
  std::optional<ConstantView> stored = ConstantView::of(x);
  if (!stored || x.rank() == 0) return std::nullopt;
  return ConstantMatrix(stored->array, stored->view);
}

void for_each_part(const Array &array, const MatrixLayout &layout, int64_t column_unit,
                   const std::function<void(const MatrixPart &)> &visit) {
  std::vector<MatrixPart> parts = cut_into_parts(layout, column_unit);
  int64_t total = 0;
  for (const MatrixPart &part : parts) total += extent_of(part).second;
  // Parts that interleave in memory would each compute most of a lazy array.
  if (total > 2 * array.size())
    parts = std::vector{MatrixPart{layout, 0, layout.rows(), 0, layout.columns}};
  Array source = uncomputed(array);
  for (MatrixPart &part : parts) {
    auto [first, count] = extent_of(part);
    part.first_offset = first;
    part.element_bytes = dtype_size(array.dtype());
    with_elements(source, first, count, [&](const Array &elements) {
      part.elements = elements.bytes();
      visit(part);
    });
  }
}

} // namespace sartor
