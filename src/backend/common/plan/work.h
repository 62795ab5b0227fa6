// Operation and memory-traffic counts of a kernel, for profiles.
#pragma once

#include "backend/common/fusion_group.h"

namespace sartor::codegen {

/// The nominal work of a kernel's ops, whichever algorithm the kernel uses.
struct Work {
  /// Two for each multiply-add of a direct matmul or convolution, and one for each element of any
  /// other op.
  Dim operations;
  /// The bytes of operands and results that the kernel reads from or writes to memory.
  Dim traffic;
};

Work work_of(const FusionGroup &fusion_group, bool is_in_place);

} // namespace sartor::codegen
