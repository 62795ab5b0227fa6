// A block owns a tensor if it may overwrite its buffer: the results of its own kernels, branches
// and loops, a loop body's arguments, and what the enclosing block lends to a branch that is its
// last reader. Inputs, outputs, constants and variables are never owned.
#include "backend/cpu/in_place/reuse.h"

#include "backend/cpu/in_place/overwriting.h"
#include "passes/fusion/roles.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

using TensorIds = std::set<const void *>;

bool is_branch_or_loop(const Node &node) {
  return node.is<ops::Cond>() || node.is<ops::WhileLoop>();
}

bool is_on_heap(const Tensor &x) { return depends_on_data(element_count(x.shape())); }

/// Whether the node gives its operand's bytes in their order. Half floats are scattered as uint16.
bool keeps_bytes(const Node &node) {
  return node.is<ops::Reshape>() ||
         (node.is<ops::BitCast>() && dtype_bits(node.result().dtype()) == 16 &&
          dtype_bits(node.operands()[0].dtype()) == 16);
}

/// The tensor whose bytes `x` has. With `is_alone`, null if anything else reads them on the way.
Tensor source_of_bytes(Tensor x, bool is_alone) {
  for (;; x = producer_of(x)->operands()[0]) {
    if (is_alone && !has_one_use(x)) return {};
    if (std::optional<Node> node = producer_of(x); !node || !keeps_bytes(*node)) return x;
  }
}

bool appends_at_end(const ops::Concatenate &op) {
  const Tensor &first = op.arrays[0];
  return element_count(sublist(first.shape(), 0, normalize_axis(op.axis, first.rank()))) == 1;
}

/// Adds the tensors that the node's branches or loop blocks read, from inside or outside.
void add_nested_reads(const Node &node, TensorIds &reads) {
  if (!is_branch_or_loop(node)) return;
  for (const Block &block : node.regions()) {
    for (const Node &inner : block.nodes()) {
      for (const Tensor &x : inputs_of(inner)) reads.insert(id_of(x));
      add_nested_reads(inner, reads);
    }
    for (const Tensor &x : block.results()) reads.insert(id_of(x));
  }
}

struct ReadingNode {
  explicit ReadingNode(const Node &node) : node(node) {
    add_nested_reads(node, reads);
    for (const Tensor &x : inputs_of(node)) reads.insert(id_of(x));
  }

  Node node;
  TensorIds reads;
};

/// Moves each partial update behind the other readers of the old value, unless its result is read
/// before that. Returns whether any moved.
bool delay_updates(std::vector<ReadingNode> &nodes) {
  bool has_moved = false;
  for (auto update = nodes.end(); update != nodes.begin();) {
    Tensor old = partly_updated_by((--update)->node);
    if (!old) continue;
    const void *result = id_of(update->node.result());
    auto last = update;
    for (auto next = update + 1; next != nodes.end() && !next->reads.contains(result); ++next)
      if (next->reads.contains(id_of(old))) last = next;
    has_moved = has_moved || last != update;
    std::rotate(update, update + 1, last + 1);
  }
  return has_moved;
}

class ReuseFinder {
public:
  ReuseFinder(const Graph &graph, Updates &updates) : updates_(updates) {
    for (const Node &node : body_of(graph).nodes())
      if (auto output = node.as<ops::Output>()) outputs_.insert(id_of(output->value));
  }

  /// The graph's body keeps its order, on which the updates of variables rest.
  void visit(const Block &block, TensorIds owned, bool may_reorder) {
    std::vector<ReadingNode> nodes = ordered(block, may_reorder);
    std::unordered_map<const void *, const void *> last_readers;
    for (const auto &[node, reads] : nodes)
      for (const void *x : reads) last_readers[x] = node.id();
    for (const Tensor &x : block.results()) last_readers[id_of(x)] = nullptr;

    for (const auto &[node, reads] : nodes) {
      if (!is_kernel(node) && !is_branch_or_loop(node)) continue;
      if (updates_.variables.contains(node.id())) continue;
      TensorIds dying;
      for (const void *x : reads)
        if (owned.contains(x) && last_readers.at(x) == node.id()) dying.insert(x);
      if (node.is<ops::Cond>())
        visit_branch(node, dying);
      else if (node.is<ops::WhileLoop>())
        visit_loop(node, dying);
      else if (!dying.empty() && node.is<ops::Stitched>())
        visit_region(node, dying, block);
      for (const Tensor &result : node.results())
        if (result.type().is_tensor() && !outputs_.contains(id_of(result)))
          owned.insert(id_of(result));
    }
  }

private:
  std::vector<ReadingNode> ordered(const Block &block, bool may_reorder) {
    std::vector<Node> given = block.nodes();
    std::vector<ReadingNode> nodes(given.begin(), given.end());
    if (may_reorder && delay_updates(nodes))
      for (const ReadingNode &each : nodes) updates_.orders[given[0].id()].push_back(each.node);
    return nodes;
  }

  void visit_region(const Node &node, const TensorIds &dying, const Block &block) {
    Tensor result = node.result();
    if (outputs_.contains(id_of(result))) return;
    if (Tensor old = partly_updated_by(node)) {
      // Only a buffer on the heap can grow.
      bool grows = Region(node).root_as<ops::Concatenate>().has_value();
      if (!dying.contains(id_of(old)) || is_on_heap(old) != is_on_heap(result) ||
          (grows && !is_on_heap(old)))
        return;
      updates_.partial.insert(node.id());
      updates_.reuses.emplace(id_of(result), old);
      return;
    }
    // The next value of a counter or of a running total needs no copy at the iteration's end.
    std::vector<Tensor> carried = block.arguments(), next = block.results();
    for (size_t i = 0; i < std::min(carried.size(), next.size()); ++i)
      if (next[i].is(result) && dying.contains(id_of(carried[i])) &&
          carried[i].type() == result.type() && !Region(node).root &&
          reads_elementwise(result, carried[i]))
        updates_.reuses.emplace(id_of(result), carried[i]);
  }

  /// Gives `old`'s buffer to the result of a branch or a loop, if it fits and is still free.
  void offer(const Tensor &old, const Tensor &result, TensorIds &free) {
    if (!free.contains(id_of(old)) || !result.type().is_tensor()) return;
    // A buffer on the heap takes the size of what is copied into it.
    bool fits = old.type() == result.type() || (is_on_heap(old) && is_on_heap(result));
    if (fits && updates_.reuses.emplace(id_of(result), old).second) free.erase(id_of(old));
  }

  void visit_branch(const Node &node, const TensorIds &lent) {
    TensorIds free = lent;
    std::vector<Tensor> results = node.results();
    for (const Block &path : node.regions()) {
      visit(path, lent, true);
      for (size_t i = 0; Tensor x : path.results()) {
        while (!lent.contains(id_of(x)) && updates_.reuses.contains(id_of(x)))
          x = updates_.reuses.at(id_of(x));
        offer(x, results[i++], free);
      }
    }
  }

  void visit_loop(const Node &node, TensorIds free) {
    auto op = ops::WhileLoop::read(node.args());
    // Each iteration needs what it reads from outside as that was.
    TensorIds captured;
    add_nested_reads(node, captured);
    std::erase_if(free, [&](const void *x) { return captured.contains(x); });
    for (size_t i = 0; const Tensor &result : node.results()) offer(op.initial[i++], result, free);
    TensorIds carried;
    for (const Tensor &x : op.body.arguments())
      if (x.type().is_tensor()) carried.insert(id_of(x));
    visit(op.condition, {}, true);
    visit(op.body, carried, true);
  }

  Updates &updates_;
  TensorIds outputs_;
};

} // namespace

Tensor partly_updated_by(const Node &node) {
  if (!node.is<ops::Stitched>()) return {};
  Tensor x = source_of_bytes(node.regions()[0].results()[0], true);
  if (std::optional<Node> root = x ? producer_of(x) : std::nullopt) {
    // An append changes no old byte, so its other operands may read them.
    auto append = root->as<ops::Concatenate>();
    if (append ? !appends_at_end(*append)
               : !root->is<ops::ScatterUpdate>() && !root->is<ops::Overwrite>())
      return {};
    x = source_of_bytes(root->operands()[0], !append);
  }
  return x && !producer_of(x) ? Region(node).resolve(x).first : Tensor();
}

void find_reuses(const Graph &graph, Updates &updates) {
  ReuseFinder(graph, updates).visit(body_of(graph), {}, false);
}

} // namespace sartor::codegen::cpu
