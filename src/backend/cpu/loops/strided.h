// Strided and indexed vector loads and stores. A gather or a scatter costs many CPUs as much as
// twenty loads, so elements that are close together are moved by whole-vector accesses and
// shuffles. Strides, offsets and extents count elements, `width` is the number of lanes, and a null
// `mask` leaves all lanes on.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Whether the stride is constant and small enough to need no gather: `load_near`, a contiguous
/// load or a scalar load can serve it.
bool is_near_for_loads(const Dim &stride, int width);
/// Likewise for a scatter and `store_near`. The limit is lower, and a stride of 0 does not qualify.
bool is_near_for_stores(const Dim &stride, int width);

/// Loads `width` elements `stride` apart, which may be negative but not 0. Accesses nothing before
/// the lowest or past the highest.
Value load_near(const Pointer &first, int64_t stride, int width, const Value &mask);
/// Leaves the elements in between unchanged.
void store_near(const Pointer &first, int64_t stride, const Value &vector, const Value &mask);
/// Stores the first lane of each vector, then the second lane of each, and so on.
void store_interleaved(const Pointer &first, const Values &vectors);

/// Gathers the elements at integer `offsets` with a scalar load for each, which beats a gather
/// instruction on many CPUs. Lanes that `mask` leaves off read the element at `first`.
Value load_each(const Pointer &first, const Value &offsets, const Value &mask);
/// Like `load_each`, for offsets in [0, extent) into a row that is readable throughout. Where
/// they lie within two vectors, it may use two loads and permutations instead.
Value pick_from_row(const Pointer &first, const Value &offsets, const Dim &extent,
                    const Value &mask);

} // namespace sartor::codegen::cpu
