// Cache-blocked reading of a transposed operand: each block is first transposed into scratch.
#pragma once

#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// A 2-D block of an iteration shape. Vectors run along `columns`.
struct Patch {
  /// The position on the other axes.
  Position start;
  Span rows, columns;
};

/// Transposes the patch of `source`, whose stride along the row axis is 1, into `scratch`, with
/// rows `scratch_columns` elements apart. It moves squares of `width` x `width`, so `scratch` must
/// have room for whole ones. If `scratch_columns` is no multiple of `width`, the patch must have
/// whole rows of that length. Returns an access that reads the copy at the patch's own positions.
Access transpose_patch(const Access &source, const Patch &patch, const Pointer &scratch,
                       int64_t scratch_columns, int width);

} // namespace sartor::codegen::cpu
