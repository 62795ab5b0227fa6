// Operation and memory-traffic counts of a kernel, for profiles.
#pragma once

#include "backend/common/fusion_group.h"

namespace sartor::codegen {

/// The nominal work of a kernel's ops, whichever algorithm the kernel uses.
struct Work {
  /// Two for each multiply-add of a direct matmul or convolution, and one for each element that
  /// another op computes or reduces. Views, lookups and copies count nothing.
  Dim operations;
  /// The bytes of operands and results that the kernel reads from or writes to memory.
  Dim traffic;
};

/// `is_in_place` says that the group is an `overwrite` of part of a variable in its own memory.
/// Only that part then counts, read once and written once.
Work work_of(const FusionGroup &fusion_group, bool is_in_place);

} // namespace sartor::codegen
