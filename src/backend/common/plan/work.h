#pragma once

#include "backend/common/fusion_group.h"

namespace sartor::codegen {

/// What a kernel's ops ask for, however it goes about them.
struct Work {
  /// Two for each multiply-add of a direct product, and one for each element of any other op.
  Dim operations;
  /// The bytes of its operands and results that are in memory.
  Dim traffic;
};

Work work_of(const FusionGroup &fusion_group, bool is_in_place);

} // namespace sartor::codegen
