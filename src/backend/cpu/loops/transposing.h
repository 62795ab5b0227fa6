// Reading an operand across its rows: a block of it is first transposed into scratch.
#pragma once

#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// A rectangle of a shape, whose vectors run along `columns`.
struct Patch {
  /// Along the other axes.
  Position start;
  Span rows, columns;
};

/// Copies the patch of `source`, whose stride along the rows' axis is 1, into `scratch`, which has
/// room for whole squares of vectors. Gives the way to read the copy at the patch's positions.
Access transpose_patch(const Access &source, const Patch &patch, const Pointer &scratch,
                       int64_t scratch_columns, int width);

} // namespace sartor::codegen::cpu
