// Prefetching for a stream that is read once.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Like `Pointer::prefetch`, but into the L1 cache.
void prefetch_into_l1(const Pointer &address);

} // namespace sartor::codegen::cpu
