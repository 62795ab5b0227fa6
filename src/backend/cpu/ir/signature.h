// Finds code that differs only in sizes or addresses, and makes one copy serve for all.
#pragma once

#include "backend/cpu/code.h"
#include "support/io/digest.h"
#include "support/shape/shape.h"

namespace sartor::codegen::cpu {

/// Two kernels of one context are equal if their signatures are.
struct KernelSignature {
  /// A hash of all the IR except the values of `sizes`.
  Hash128 structure;
  /// An entry for each use of an int64 constant that would be as fast with a variable: strides,
  /// bounds and offsets, except in what an innermost loop computes in each iteration.
  Ints sizes;
  /// The number of ops, which predicts the time to compile.
  int64_t ops;
};

/// `kernel` must be finished.
KernelSignature signature_of(const Code &kernel);

/// Makes `kernel` serve several kernels of its own structure, given the `sizes` of each. It reads
/// the sizes on which they differ from a table, whose address becomes its sixth argument. Returns
/// the table of each.
std::vector<Ints> parameterize(Code &kernel, const std::vector<Ints> &sizes);

/// Emits `body(i)` for each i below `count`, of which the one that equals `index` runs. `index`
/// must be in that range. Cases that differ only in the pointers that they take from outside share
/// one copy of the code.
void switch_on(const Value &index, int64_t count, const std::function<void(int64_t)> &body);

} // namespace sartor::codegen::cpu
