// Compiles the variants of a function. A variant is one compiled form of it, with the guards under
// which a run may use it (see runtime/exec/guards.h). One variant serves all sizes. Another rank or
// axis, or an overridden default input, needs another variant, which its first run compiles.
#pragma once

#include "compiler/specialize.h"
#include "runtime/package/package.h"

namespace sartor {

class LoadedModel;

/// Takes a graph that `specialize` gave, and builds a variant from it. The caller adds the guards.
using VariantBuilder = std::function<Variant(const Graph &)>;

/// The functions that have an output or assign a variable. Throws if there are none.
std::vector<std::string> runnable_functions(const Graph &graph);
/// Throws unless `name` is among the `runnable_functions`.
void expect_function(const Graph &graph, const std::string &name);
/// The initial value of each variable.
NamedArrays variables_of(const Graph &graph);
/// The names of the variables with the `state_role`, which `reset_state` clears.
std::vector<std::string> fixed_state_of(const Graph &graph);
/// The function's inputs and outputs as the graph declares them, with the pins applied.
Signature declared_signature(const Graph &graph, const std::string &function, const Pins &pins);

/// Compiles the first variant now, unless that needs a run's inputs. If runs may need more
/// variants, the result keeps what it needs to compile them, including a copy of `builder`.
std::shared_ptr<Function> compile_function(const Graph &graph, const std::string &function,
                                           const Pins &pins, const VariantBuilder &builder);

/// Like `compile_function`, for a function that the cache has given with its first variant, whose
/// engine must be loaded. The model is imported only if a run needs another variant.
std::shared_ptr<Function> restore_function(Package::Entry cached, const NamedArrays &variables,
                                           const std::shared_ptr<const LoadedModel> &model,
                                           const Pins &pins, const VariantBuilder &builder);

/// The details that `source` has for `ports`, with usual shapes adjusted to sizes that are now
/// pinned.
DetailsByPort details_for(const std::vector<Port> &ports, const Graph &source);

} // namespace sartor
