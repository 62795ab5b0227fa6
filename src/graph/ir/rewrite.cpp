#include "graph/rewrite.h"

#include "graph/ir/dialect.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

bool is_dead(const GraphState &state, mlir::Operation *op) {
  const OpDef &def = *state.def_of(op);
  return op->use_empty() && !def.traits.effect && !def.binds_symbols();
}

class Rewriter {
public:
  Rewriter(const Graph &graph, const RewriteRule &rule)
      : graph_(graph), state_(Handles::state(graph)), rule_(rule) {}

  void visit(mlir::Block &block) {
    for (mlir::Operation *op = &block.front(); op != &block.back();) {
      if (state_.def_of(op) != &ops::Stitched::def)
        for (mlir::Region &region : op->getRegions()) visit(region.front());
      mlir::Operation *previous = op->getPrevNode();
      if (!offer(op)) {
        op = op->getNextNode();
        continue;
      }
      mlir::Operation *first_new = previous ? previous->getNextNode() : &block.front();
      op = erase_with_inputs(op, first_new);
    }
  }

private:
  /// Whether the rule replaced `op`.
  bool offer(mlir::Operation *op) {
    Node node = Handles::node(state_, op);
    mlir::OpBuilder::InsertionGuard restore_position(state_.builder);
    state_.builder.setInsertionPoint(op);
    SourceLocScope source_loc(graph_, node.source_loc());
    return in_context(node.source_loc(), [&] {
      Replacement replacement = rule_(node);
      if (!replacement.tensors) return false;
      for (auto [old, tensor] : llvm::zip_equal(node.results(), *replacement.tensors))
        Handles::value(old).replaceAllUsesWith(Handles::value(conform(tensor, old.type())));
      return true;
    });
  }

  /// Equal sizes may have different expressions, so reshape a replacement to the original type.
  static Tensor conform(const Tensor &tensor, const TensorType &type) {
    if (tensor.type() == type) return tensor;
    if (!type.is_tensor() || tensor.dtype() != type.dtype ||
        tensor.shape().size() != type.shape.size() ||
        (to_static(tensor.shape()) && to_static(type.shape)))
      fail("internal error: a rewrite must keep the type ", type, ", got ", tensor.type());
    return reshape(tensor, type.shape);
  }

  /// Erases `op` and the ops that only it used. Returns the first remaining op from `cursor` on.
  mlir::Operation *erase_with_inputs(mlir::Operation *op, mlir::Operation *cursor) {
    for (std::vector<mlir::Operation *> doomed{op}; !doomed.empty();) {
      mlir::Operation *next = doomed.back();
      doomed.pop_back();
      llvm::SmallSetVector<mlir::Operation *, 4> inputs;
      for (mlir::Value operand : next->getOperands())
        if (mlir::Operation *input = operand.getDefiningOp();
            input && input->getBlock() == next->getBlock())
          inputs.insert(input);
      if (next == cursor) cursor = next->getNextNode();
      state_.erase(next);
      for (mlir::Operation *input : inputs)
        if (is_dead(state_, input)) doomed.push_back(input);
    }
    return cursor;
  }

  const Graph &graph_;
  GraphState &state_;
  const RewriteRule &rule_;
};

bool holds_assignment(const GraphState &state, mlir::Operation &op) {
  for (mlir::Region &region : op.getRegions())
    for (mlir::Operation &inner : region.front())
      if (state.def_of(&inner) == &ops::Assign::def || holds_assignment(state, inner)) return true;
  return false;
}

/// An op that binds a symbol is live while a later op's sizes use that symbol.
void remove_dead_code(GraphState &state, mlir::Block &block, std::set<std::string> &used_symbols) {
  auto is_used = [&](const Dim &symbol) { return used_symbols.contains(symbol.symbol()); };
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    const OpDef &def = *state.def_of(&op);
    if (def.binds_symbols()
            ? op.use_empty() && !holds_assignment(state, op) &&
                  std::ranges::none_of(symbols_bound_by(Handles::node(state, &op)), is_used)
            : is_dead(state, &op)) {
      state.erase(&op);
      continue;
    }
    for (mlir::Region &region : op.getRegions())
      remove_dead_code(state, region.front(), used_symbols);
    for (const AttributeDef &attribute : def.attributes)
      if (state.has_data_symbols && attribute.kind != AttributeKind::array)
        for (const Dim &size : sizes_in(state.decode(op.getAttr(attribute.name), attribute)))
          for (std::string &symbol : symbols_in(size)) used_symbols.insert(std::move(symbol));
  }
}

using Signature = std::vector<const void *>;

struct SignatureHash {
  size_t operator()(const Signature &signature) const {
    return llvm::hash_combine_range(signature);
  }
};
using OpsBySignature = std::unordered_map<Signature, mlir::Operation *, SignatureHash>;

Signature signature_of(const GraphState &state, mlir::Operation &op) {
  Signature signature{op.getName().getAsOpaquePointer()};
  for (mlir::Value operand : op.getOperands()) signature.push_back(operand.getAsOpaquePointer());
  // Checks that differ only in their wording are the same check.
  for (mlir::NamedAttribute attribute : op.getAttrs())
    if (state.def_of(&op) != &ops::Check::def || attribute.getName() != "rule")
      signature.insert(signature.end(), {attribute.getName().getAsOpaquePointer(),
                                         attribute.getValue().getAsOpaquePointer()});
  return signature;
}

void merge_equal_ops(const GraphState &state, mlir::Block &block, OpsBySignature &visible) {
  std::vector<const Signature *> added;
  for (mlir::Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    for (mlir::Region &region : op.getRegions()) merge_equal_ops(state, region.front(), visible);
    // The body of a `stitched` op is isolated from above, and must not gain uses of outer values.
    bool is_isolated = state.def_of(block.getParentOp()) == &ops::Stitched::def;
    if (op.getNumRegions() > 0 || (is_isolated && op.getNumResults() > 0)) continue;
    auto [entry, is_new] = visible.try_emplace(signature_of(state, op), &op);
    if (is_new) {
      added.push_back(&entry->first);
    } else {
      op.replaceAllUsesWith(entry->second);
      op.erase();
    }
  }
  for (const Signature *signature : added) visible.erase(visible.find(*signature));
}

} // namespace

void rewrite(const Graph &graph, const RewriteRule &rule) {
  Rewriter(graph, rule).visit(Handles::state(graph).body());
  remove_dead_code(graph);
}

void replace_node(const Node &node, const std::vector<Tensor> &results) {
  for (auto [old, tensor] : llvm::zip_equal(node.results(), results))
    Handles::value(old).replaceAllUsesWith(Handles::value(tensor));
  Handles::op(node)->erase();
}

void enclose_nodes(const std::vector<Node> &nodes, const Node &place, const OpDef &def,
                   const std::vector<Attribute> &attributes) {
  auto is_outside = [&](const Node &user) {
    return std::ranges::find(nodes, user.id(), &Node::id) == nodes.end();
  };
  std::vector<Tensor> yielded;
  for (const Node &node : nodes)
    for (const Tensor &result : node.results())
      if (std::ranges::any_of(users_of(result), is_outside)) yielded.push_back(result);
  Graph graph = place.graph();
  Block body;
  std::vector<Tensor> results = build_before(place, [&] {
    body = trace_block(graph, {}, [&](auto &) { return yielded; });
    return build(graph, def, {{}, attributes, {body}});
  });
  mlir::Block *block = Handles::block(body);
  mlir::Operation *owner = block->getParentOp();
  for (const Node &node : nodes) {
    for (const Tensor &operand : node.operands()) {
      std::optional<Node> source = producer_of(operand);
      mlir::Operation *op = source && source->is<ops::Constant>() ? Handles::op(*source) : nullptr;
      if (op && op->getBlock() == owner->getBlock() && owner->isBeforeInBlock(op))
        op->moveBefore(owner);
    }
    Handles::op(node)->moveBefore(&block->back());
  }
  for (auto [inner, outer] : llvm::zip_equal(yielded, results))
    Handles::value(inner).replaceUsesWithIf(Handles::value(outer), [&](mlir::OpOperand &use) {
      return use.getOwner()->getBlock() != block;
    });
}

void remove_dead_code(const Graph &graph) {
  GraphState &state = Handles::state(graph);
  std::set<std::string> used_symbols;
  remove_dead_code(state, state.body(), used_symbols);
}

void remove_common_subexpressions(const Graph &graph) {
  GraphState &state = Handles::state(graph);
  OpsBySignature visible;
  merge_equal_ops(state, state.body(), visible);
}

} // namespace sartor
