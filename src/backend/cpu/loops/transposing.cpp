#include "backend/cpu/loops/transposing.h"

#include "backend/cpu/loops/shuffles.h"

namespace sartor::codegen::cpu {

Access transpose_patch(const Access &source, const Patch &patch, const Pointer &scratch,
                       int64_t scratch_columns, int width) {
  Code &code = *scratch.code;
  const Span &rows = patch.rows;
  const Span &columns = patch.columns;
  size_t rank = source.view.shape.size();
  StridedView view{source.view.shape, Shape(rank, 0)};
  view.strides[rows.axis.axis] = scratch_columns;
  view.strides[columns.axis.axis] = 1;
  Value corner = rows.begin * scratch_columns;
  Access copy{scratch + negated(corner + columns.begin), view};

  // Bools move as the bytes that they are in memory.
  DType moved = scratch.dtype == DType::boolean ? DType::uint8 : scratch.dtype;
  auto max_rows = [&](const Lanes &lanes) {
    return lanes.mask && rows.axis.size.is_constant() ? rows.axis.size.value() % width : width;
  };
  // A partial square may spill into the next rows, so it comes before the squares that hold those.
  bool spills = scratch_columns % width != 0;
  code.loop(columns.begin, columns.end, width, [&](Value column) {
    if (spills) column = (scratch_columns - 1) / width * width - column;
    Value last = columns.end - 1;
    for_each_vector(rows, width, [&](const Value &row, const Lanes &lanes) {
      Position first = patch.start.at(lanes.axis, row);
      Values square;
      for (int i = 0; i < width; ++i) {
        // The last column stands in for those past the end.
        Value index = columns.axis.size % width == 0 ? column + i : min(column + i, last);
        square.push_back(
            load({source.base.as(moved), source.view}, first.at(columns.axis.axis, index), lanes));
      }
      square = transposed(square);
      Pointer target =
          copy.base.as(moved) + first.at(columns.axis.axis, column).offset_in(code, view);
      for (int i = 0; i < max_rows(lanes); ++i) (target + i * scratch_columns).store(square[i]);
    });
  });
  return copy;
}

} // namespace sartor::codegen::cpu
