#include "compiler/variants.h"

#include "compiler/cache/loaded_model.h"
#include "compiler/function_slice.h"
#include "compiler/graph_files.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "runtime/device/cpu/machine.h"
#include "runtime/state/variables.h"
#include "support/phase_timer.h"
#include "support/platform/heap_trimmer.h"
#include "support/random_array.h"
#include "support/suggestion.h"

namespace sartor {
namespace {

/// Compiles the variants of one function.
struct VariantSource {
  /// Throws `NeedsInputs`.
  Variant compile(VariantRequest request) const {
    HeapTrimmer trimmer;
    bool breaks_rules = request.is_lenient || !request.relaxed_inputs.empty();
    bool imports_again = !graph || (breaks_rules && !expansion_of(*graph));
    GuardBuilder guard_builder(request);
    if (model && !imports_again)
      for (const std::string &source_loc : model->strict_nodes)
        guard_builder.is_lenient(source_loc);
    try {
      // Constants are folded in the mode in which a run would compute them.
      StandardFloatMode float_mode;
      Graph source = imports_again ? model.value().deferred() : *graph;
      Variant variant = builder(in_phase(
          "specialize", [&] { return specialize(source, function, pins, guard_builder); }));
      variant.guards = guard_builder.answers();
      return variant;
    } catch (const Error &error) {
      if (!guard_builder.answers().is_too_strict(error)) throw;
    }
    // Every run would fail a strict node, as pinned sizes may, so lenient code takes its place.
    request.is_lenient = true;
    Variant variant = compile(std::move(request));
    variant.guards.is_lenient = false;
    return variant;
  }

  /// Empty where `model` serves for all further variants.
  std::optional<Graph> graph;
  std::optional<RelaxableModel> model;
  std::string function;
  Pins pins;
  VariantBuilder builder;
};

const RelaxableModel *relaxable_model(const Graph &graph) {
  return std::any_cast<RelaxableModel>(&source_of(graph));
}

std::vector<Port> without_variables(std::vector<Port> ports) {
  std::erase_if(ports, [](const Port &port) { return variable_of_port(port.name).has_value(); });
  return ports;
}

VariantSource variant_source(const Graph &graph, const std::string &function, const Pins &pins,
                             const VariantBuilder &builder) {
  VariantSource source{graph, {}, function, pins, builder};
  if (const RelaxableModel *model = relaxable_model(graph)) source.model = *model;
  return source;
}

/// Whether the first variant serves every run that keeps the model's rules.
bool is_settled(const Signature &signature, const std::vector<Variant> &variants) {
  return !variants.empty() && variants[0].guards.guesses.empty() &&
         signature.default_inputs.empty();
}

bool may_need_variants(const Signature &signature, const std::vector<Variant> &variants) {
  return !is_settled(signature, variants) || !variants[0].guards.strict_nodes.empty() ||
         signature.is_relaxable;
}

/// The result does not depend on `source.graph`, which its owner may go on to change.
VariantCompiler variant_compiler(VariantSource source, bool settled) {
  Graph graph = source.graph.value();
  source.graph = settled && source.model ? std::nullopt : std::optional(copy_graph(graph));
  // Variants that the model expects must not depend on its files. Those for runs that break its
  // rules are too rare to keep a second copy of the weights for.
  if (source.graph) copy_into_memory(mapped_files_of(graph));
  return [source](const VariantRequest &request) {
    try {
      return with_mapped_files(source.model ? source.model->files : MappedFiles(),
                               [&] { return source.compile(request); });
    } catch (const NeedsInputs &) {
      if (request.inputs) throw;
      return Variant();
    }
  };
}

} // namespace

std::vector<std::string> runnable_functions(const Graph &graph) {
  std::vector<Node> nodes = body_of(graph).nodes();
  std::vector<std::string> names = graph.functions();
  std::erase_if(names, [&](const std::string &name) {
    FunctionSlice slice(graph, name);
    return std::ranges::none_of(nodes, [&](const Node &node) { return slice.is_result(node); });
  });
  if (names.empty()) fail("expected a graph with an output, got one with none");
  return names;
}

void expect_function(const Graph &graph, const std::string &name) {
  if (std::vector<std::string> names = runnable_functions(graph); !contains(names, name))
    fail("unknown function ", quote(name), ": expected one of ", names, suggestion(name, names));
}

NamedArrays variables_of(const Graph &graph) {
  NamedArrays variables;
  for (const Node &node : body_of(graph).nodes())
    if (auto op = node.as<ops::Variable>()) variables.set(op->name, op->initial);
  return variables;
}

std::vector<std::string> fixed_state_of(const Graph &graph) {
  std::vector<std::string> names;
  for (const Node &node : body_of(graph).nodes())
    if (auto op = node.as<ops::Variable>(); op && op->role == state_role) names.push_back(op->name);
  return names;
}

DetailsByPort details_for(const std::vector<Port> &ports, const Graph &source) {
  DetailsByPort kept;
  for (const Port &port : ports) {
    auto entry = details_of(source).find(port.name);
    if (entry == details_of(source).end()) continue;
    auto [added, is_new] = kept.insert(*entry);
    Ints &usual = added->second.usual_shape;
    for (size_t i = 0; is_new && i < std::min(usual.size(), port.type.shape.size()); ++i)
      if (port.type.shape[i].is_constant()) usual[i] = port.type.shape[i].value();
  }
  return kept;
}

Signature declared_signature(const Graph &graph, const std::string &function, const Pins &pins) {
  auto pinned = [&](std::string name, TensorType type) {
    for (Dim &size : type.shape) size = size.substitute(pins.symbols);
    return Port{std::move(name), std::move(type)};
  };
  Signature signature;
  FunctionSlice slice(graph, function);
  for (const Node &node : body_of(graph).nodes()) {
    if (!slice.contains(node)) continue;
    if (auto op = node.as<ops::Input>(); op && !pins.constants.find(op->name))
      signature.inputs.push_back(pinned(op->name, node.result().type()));
    if (auto op = node.as<ops::DefaultInput>(); op && !pins.constants.find(op->name))
      signature.default_inputs.push_back(pinned(op->name, node.result().type()));
    if (auto op = node.as<ops::Output>())
      signature.outputs.push_back(pinned(op->name, op->value.type()));
  }
  signature.details =
      details_for(joined(signature.inputs, signature.default_inputs, signature.outputs),
                  graph.function(function));
  // The signature no longer shows pinned symbols, of which a made-up "past + seq" needs the values.
  for (const Port &port : signature.inputs)
    if (Ints usual = implied_shape(port.type.shape, pins.symbols);
        !usual.empty() && !signature.details.contains(port.name))
      signature.details[port.name].usual_shape = usual;
  signature.is_relaxable = relaxable_model(graph) && relaxable_model(graph)->has_relaxable_inputs;
  return signature;
}

std::shared_ptr<Function> compile_function(const Graph &graph, const std::string &function,
                                           const Pins &pins, const VariantBuilder &builder) {
  Signature signature = declared_signature(graph, function, pins);
  VariantSource source = variant_source(graph, function, pins, builder);
  std::vector<Variant> variants;
  std::string undecided;
  try {
    variants.push_back(source.compile({}));
  } catch (const NeedsInputs &need) {
    undecided = need.what(); // The first run compiles it.
  }
  bool settled = is_settled(signature, variants);
  if (settled) signature.outputs = without_variables(variants[0].engine->outputs);
  VariantCompiler compiler =
      may_need_variants(signature, variants) ? variant_compiler(source, settled) : nullptr;
  auto compiled = std::make_shared<Function>(function, std::move(signature),
                                             variable_ports(variables_of(graph)),
                                             std::move(variants), std::move(compiler));
  compiled->undecided = undecided;
  return compiled;
}

std::shared_ptr<Function> restore_function(Package::Entry cached, const NamedArrays &variables,
                                           const std::shared_ptr<const LoadedModel> &model,
                                           const Pins &pins, const VariantBuilder &builder) {
  bool settled = is_settled(cached.signature, cached.variants);
  if (!settled) copy_into_memory(model->files());
  VariantCompiler compiler;
  if (may_need_variants(cached.signature, cached.variants))
    // A function compiles one variant at a time.
    compiler = [=, name = cached.name,
                imported = VariantCompiler()](const VariantRequest &request) mutable {
      if (!imported)
        imported = with_mapped_files(model->files(), [&] {
          return variant_compiler(variant_source(model->import(), name, pins, builder), settled);
        });
      return imported(request);
    };
  return std::make_shared<Function>(cached.name, std::move(cached.signature),
                                    variable_ports(variables), std::move(cached.variants),
                                    std::move(compiler));
}

} // namespace sartor
