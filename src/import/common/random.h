// The random ops of imported models are stateless, so the importer adds one variable that counts
// their executions.
#pragma once

#include "sartor/graph.h"

namespace sartor {

Tensor add_random_counter(Graph &graph);
/// Returns a generator state, and makes `function` increment `counter` (from `add_random_counter`),
/// so that each execution draws from its own block of 2^64 positions in the random stream. Without
/// `seed`, each import picks a random one.
Tensor fresh_random_state(Graph &function, const Tensor &counter, std::optional<uint64_t> seed);

} // namespace sartor
