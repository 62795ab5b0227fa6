// How reductions, prefix scans, pools and scatters combine two values.
#pragma once

#include "sartor/array.h"

namespace sartor {

/// `set` keeps the later value, and is only for scatters. `logsumexp` is only for prefix scans.
enum class ReduceKind : uint8_t { sum, prod, max, min, logsumexp, set };

/// The enumerator's name, which is how the IR shows it.
std::string to_text(ReduceKind kind);
/// The inverse of `to_text`. Throws on any other text.
ReduceKind parse_reduce_kind(const std::string &text);
/// For type rules. Throws unless `kind` is one of `allowed`.
void expect_reduce_kind(ReduceKind kind, std::initializer_list<ReduceKind> allowed);

/// A scalar with the identity element of the reduction.
Array identity_of(ReduceKind kind, DType dtype);

} // namespace sartor
