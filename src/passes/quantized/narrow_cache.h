// Lets attention read a key/value cache in the type that it is stored in.
#pragma once

#include "graph/node.h"

namespace sartor {

/// Makes each `attention_core` read float16 or int8 keys and values through a `dequantize_load`,
/// instead of reading a float32 copy. The load's `scale`, if any, has the operand's shape, and is
/// the same for all elements of one key or value.
void read_narrow_cache(const Graph &graph);

} // namespace sartor
