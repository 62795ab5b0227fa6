#include "autodiff/backward.h"

#include "autodiff/differentiate.h"
#include "graph/element_types.h"
#include "graph/recurrence/core.h"

namespace sartor {
namespace {

Tensors inputs_of(const Node &node) { return joined(node.operands(), captured_by(node)); }

/// Two derivations of one size may give expressions that are equal in value but differ in form.
Tensor shaped_like(const Tensor &x, const Tensor &tensor) {
  return !x.type().is_tensor() || tensor.type() == x.type() ? tensor : reshape(tensor, x.shape());
}

SourceLoc gradient_loc_of(const Node &node) {
  SourceLoc source_loc = node.source_loc();
  ++source_loc.gradient_order;
  return source_loc;
}

} // namespace

Backward::Backward(Substitutes &substitutes, const Tensors &sources, const Tensors &boundary)
    : substitutes_(substitutes) {
  for (const Tensor &source : sources) active_.insert(id_of(source));
  for (const Tensor &tensor : boundary) seen_.insert(id_of(tensor));
}

void Backward::run(const Tensors &results, const Tensors &seeds) {
  std::vector<Node> nodes = unseen_nodes(results);
  for (const Node &node : nodes) mark(node);
  for (size_t i = 0; i < results.size(); ++i) add(results[i], seeds[i]);
  for (const Node &node : nodes | std::views::reverse) visit(node);
}

Tensors Backward::gradients_of(const Tensors &tensors) const {
  Tensors gradients;
  for (const Tensor &x : tensors) gradients.push_back(found(x) ? found(x) : zeros_like(x));
  return gradients;
}

std::vector<Node> Backward::unseen_nodes(const Tensors &results) {
  struct Visit {
    std::optional<Node> node;
    Tensors waiting;
  };
  // Iterative, since a dependency path may be as long as the model.
  std::vector<Node> nodes;
  for (std::vector<Visit> open{{std::nullopt, results}}; !open.empty();) {
    if (Visit &last = open.back(); last.waiting.empty()) {
      if (last.node) nodes.push_back(*last.node);
      open.pop_back();
      continue;
    }
    Tensor next = open.back().waiting.back();
    open.back().waiting.pop_back();
    std::optional<Node> node = seen_.contains(id_of(next)) ? std::nullopt : producer_of(next);
    if (!node) continue;
    for (const Tensor &result : node->results()) seen_.insert(id_of(result));
    open.push_back({node, inputs_of(*node)});
  }
  return nodes;
}

Tensors Backward::active_among(Tensors tensors) const {
  std::erase_if(tensors, [&](const Tensor &x) { return !is_active(x); });
  return tensors;
}

bool Backward::mark(const Tensors &from, const Tensors &to) {
  size_t before = active_.size();
  for (size_t i = 0; i < from.size(); ++i)
    if (is_active(from[i])) active_.insert(id_of(to[i]));
  return active_.size() > before;
}

void Backward::mark(const Node &node) {
  if (auto loop = node.as<ops::WhileLoop>()) {
    mark(loop->initial, loop->body.arguments());
    do {
      for (const Node &inner : loop->body.nodes()) mark(inner);
    } while (mark(loop->body.results(), loop->body.arguments()));
    mark(loop->body.arguments(), node.results());
  } else if (node.is<ops::Cond>()) {
    for (const Block &branch : node.regions()) {
      for (const Node &inner : branch.nodes()) mark(inner);
      mark(branch.results(), node.results());
    }
  } else if (auto op = node.as<ops::Reroute>()) {
    mark({op->path}, node.results());
  } else if (!node.def().traits.zero_gradient && !active_among(node.operands()).empty()) {
    for (const Tensor &result : node.results())
      if (carries_gradient(result)) active_.insert(id_of(result));
  }
}

Tensor Backward::found(const Tensor &x) const {
  auto entry = gradients_.find(id_of(x));
  return entry == gradients_.end() ? Tensor() : entry->second;
}

void Backward::add(const Tensor &x, const Tensor &gradient) {
  if (!gradient || !is_active(x)) return;
  Tensor term = shaped_like(x, gradient);
  gradients_[id_of(x)] = found(x) ? add_gradients(found(x), term) : term;
}

void Backward::visit(const Node &node) {
  Tensors seeds;
  for (const Tensor &result : node.results()) seeds.push_back(found(result));
  if (std::ranges::none_of(seeds, &Tensor::operator bool) || node.def().traits.zero_gradient ||
      active_among(inputs_of(node)).empty())
    return;
  if (!needs_native_types(node) && through_recurrence(node)) return;
  if (needs_native_types(node) || (node.def().traits.composite && !node.def().gradient))
    return through_decomposition(node, seeds);
  SourceLocScope source_loc(node.graph(), gradient_loc_of(node));
  in_context(node.source_loc(), [&] {
    if (node.is<ops::Cond>()) return through_branch(node, seeds);
    if (node.is<ops::WhileLoop>()) return through_loop(node);
    through_rule(node);
  });
}

void Backward::through_rule(const Node &node) {
  const OpDef &def = node.def();
  if (!def.gradient) fail("expected an op with a gradient, got ", def.name);
  Tensors seeds;
  for (const Tensor &result : node.results())
    seeds.push_back(carries_gradient(result) ? gradients_of({result})[0] : Tensor());
  OpArgs args = node.args();
  std::vector<Tensors> gradients = def.gradient(args, node.results(), seeds);
  for (size_t i = 0; i < args.operands.size(); ++i)
    for (size_t j = 0; j < args.operands[i].size(); ++j) {
      const Tensor &x = args.operands[i][j], &gradient = gradients[i][j];
      if (gradient && is_active(x))
        add(x, def.traits.elementwise ? unbroadcast(gradient, x.shape()) : gradient);
    }
}

Tensors Backward::substitute(const Node &node, const std::function<Tensors()> &rebuild) {
  Tensors old = node.results();
  Tensors results = build_before(node, [&] {
    Tensors fresh = in_context(node.source_loc(), rebuild);
    for (size_t i = 0; i < old.size(); ++i)
      fresh[i] = kept_apart(old[i], shaped_like(old[i], fresh[i]));
    return fresh;
  });
  substitutes_.emplace_back(node, results);
  return results;
}

void Backward::through_decomposition(const Node &node, const Tensors &seeds) {
  run(substitute(node, [&] { return decomposition_of(node); }), seeds);
}

bool Backward::through_recurrence(const Node &node) {
  if (!has_recurrence_core(node, true)) return false;
  Tensor trace;
  substitute(node, [&] {
    trace = build_recurrence_core(node, true);
    return sequence_results(trace);
  });
  auto [operands, gradients] = [&] {
    SourceLocScope source_loc(node.graph(), gradient_loc_of(node));
    return core_gradients(trace, gradients_of(node.results()));
  }();
  run(operands, gradients);
  return true;
}

} // namespace sartor
