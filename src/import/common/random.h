// The random ops of imported models are stateless, so the importer adds one variable that counts
// their executions.
#pragma once

#include "sartor/graph.h"

namespace sartor {

Tensor add_random_counter(Graph &graph);
/// Returns a generator state and increments `counter`, so that each execution gets its own range of
/// 2^64 counter values. Without `seed`, each import picks a random one.
Tensor fresh_random_state(Graph &function, const Tensor &counter, std::optional<uint64_t> seed);

} // namespace sartor
