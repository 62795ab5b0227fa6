// A new size never compiles. A new rank or axis does, on first use, as does overriding a default.
#pragma once

#include "compiler/specialize.h"
#include "runtime/exec/function.h"

namespace sartor {

/// Takes a graph that `specialize` gave, and gives a variant without its conditions.
using BackEnd = std::function<Variant(const Graph &)>;

/// The functions that give an output or assign. Refuses a graph that has none.
std::vector<std::string> runnable_functions(const Graph &graph);
/// Refuses a name that is not among those.
void expect_function(const Graph &graph, const std::string &name);
NamedArrays variables_of(const Graph &graph);
/// The names of those that hold state of a fixed shape.
std::vector<std::string> fixed_state_of(const Graph &graph);
/// The ports as the graph states them, less what is pinned.
Signature declared_signature(const Graph &graph, const std::string &function, const Pins &pins);

std::shared_ptr<Function> compile_function(const Graph &graph, const std::string &function,
                                           const Pins &pins, const BackEnd &back_end);

/// What `source` says of those of its ports that are among these, whose sizes may be pinned.
DetailsByPort details_for(const std::vector<Port> &ports, const Graph &source);

} // namespace sartor
