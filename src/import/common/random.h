// Random ops of models hold no state, so one variable counts their draws.
#pragma once

#include "sartor/graph.h"

namespace sartor {

Tensor add_random_counter(Graph &graph);
/// A generator's state with the next 2^64 counters to itself, each time that `function` gets
/// here. Without a seed, each import takes another.
Tensor fresh_random_state(Graph &function, const Tensor &counter, std::optional<uint64_t> seed);

} // namespace sartor
