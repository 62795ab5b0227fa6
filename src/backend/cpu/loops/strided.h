// Loads and stores of elements that are not neighbours. A gather or a scatter costs many CPUs as
// much as twenty loads, so elements that lie near each other move as whole vectors and shuffles.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Whether `load_near` takes this stride, or else a plain load or a scalar does.
bool is_near_for_loads(const Dim &stride, int width);
bool is_near_for_stores(const Dim &stride, int width);

/// Touches nothing before the lowest element or past the highest.
Value load_near(const Pointer &first, int64_t stride, int width, const Value &mask);
void store_near(const Pointer &first, int64_t stride, const Value &vector, const Value &mask);
/// The first lane of each vector, then the second lane of each, and so on.
void store_interleaved(const Pointer &first, const Values &vectors);

/// The elements at int64 `offsets`, whose magnitudes are below `extent`.
Value gather_within(const Pointer &first, const Value &offsets, const Dim &extent,
                    const Value &mask);
/// The same within a row of `extent` elements, and faster where the offsets are close together.
Value pick_from_row(const Pointer &first, const Value &offsets, const Dim &extent,
                    const Value &mask);

} // namespace sartor::codegen::cpu
