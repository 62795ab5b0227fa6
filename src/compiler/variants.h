// A new size never compiles. A new rank or axis does, on first use, as does overriding a default.
#pragma once

#include "compiler/specialize.h"
#include "runtime/engine.h"

#include <functional>

namespace sartor {

/// Takes a graph that `specialize` gave.
using BackEnd = std::function<std::shared_ptr<Engine>(const Graph &)>;

/// The functions that give an output or assign. Refuses a graph that has none.
std::vector<std::string> runnable_functions(const Graph &graph);
NamedArrays variables_of(const Graph &graph);

std::shared_ptr<Engine> compile_function(const Graph &graph, const std::string &function,
                                         const Pins &pins, const BackEnd &back_end);

} // namespace sartor
