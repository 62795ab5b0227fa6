#include "compiler/pinned_copy.h"

#include "compiler/function_slice.h"
#include "compiler/specialize.h"
#include "compiler/variants.h"
#include "graph/rebuild.h"
#include "graph/rules.h"

namespace sartor {
namespace {

/// Builds the variant for the example inputs, with its guards as run-time checks.
Graph imported_copy(const Graph &graph, const ExportOptions &options, const std::string &function,
                    const Pins &pins) {
  Bindings bindings = pins.symbols;
  Signature ports = declared_signature(graph, function, pins);
  std::vector<Port> all = joined(ports.inputs, ports.default_inputs);
  for (const auto &[name, value] : options.inputs)
    bind_input(find_input(all, name), value, bindings);
  for (const Port &port : ports.inputs)
    if (!options.inputs.empty() && !find_value(options.inputs, port.name))
      bind_input(port, PortValue(), bindings);
  GuardBuilder guard_builder =
      options.inputs.empty() ? GuardBuilder() : GuardBuilder(options.inputs, bindings);
  try {
    Graph imported = import_deferred(graph, function, pins, guard_builder);
    const Guards &needed = guard_builder.answers();
    SourceLocScope source_loc(imported,
                              SourceLoc::of_call("the example inputs", ops::Check::def.name));
    for (const auto &[size, value] : needed.sizes)
      add_check(imported, {Relation::equal, size, value,
                           message(size, " ({}) must be {}, as when the model was exported")});
    NamedArrays decisive = NamedArrays::from({needed.values.begin(), needed.values.end()});
    return rebuild(body_of(imported), {pins_for(imported, {}, decisive).symbols, decisive,
                                       options.variables, nullptr, names_of(imported)});
  } catch (const NeedsInputs &need) {
    fail("expected a graph with fixed ranks and axes, got one that depends on ", need.what(),
         guard_builder.guess_count() > 0
             ? ": such a model can only be compiled and run, unless you give that node fixed axes"
             : ": pin that with `constants` or `dims` (--const, --dim), or give example `inputs` "
               "(-i)");
  }
}

Graph bare_copy(const Graph &graph, const ExportOptions &options, const std::string &function) {
  std::vector<std::string> functions = runnable_functions(graph);
  if (!function.empty()) expect_function(graph, function);
  NamedArrays variables = variables_of(graph);
  for (const auto &[name, value] : options.variables)
    in_context("the variables", [&] { variables.at(name); });
  Pins pins = pins_for(graph, options.dims, options.constants);

  if (expansion_of(graph)) {
    if (function.empty() && functions.size() > 1)
      fail("expected one function to export of a model whose inputs decide its ranks, got ",
           functions);
    return imported_copy(graph, options, function.empty() ? functions[0] : function, pins);
  }
  RebuildOptions wanted{pins.symbols, pins.constants, options.variables, nullptr, names_of(graph)};
  if (!function.empty())
    wanted.is_kept = [slice = FunctionSlice(graph, function)](const Node &node) {
      return slice.contains(node);
    };
  return rebuild(body_of(graph), wanted);
}

} // namespace

void copy_details(const Graph &source, const Graph &target, const std::string &function) {
  for (const std::string &name : target.functions()) {
    Graph entry = target.function(name);
    std::vector<Port> ports = joined(entry.inputs(), entry.default_inputs(), entry.outputs());
    for (const auto &[port, details] :
         details_for(ports, source.function(function.empty() ? name : function)))
      entry.describe(port, details);
  }
}

Graph pinned_copy(const Graph &graph, const ExportOptions &options, const std::string &function) {
  Graph copy = bare_copy(graph, options, function);
  copy_details(graph, copy, function);
  return copy;
}

} // namespace sartor
