#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"

#include <unordered_map>

namespace sartor {
namespace {

class ReshapeSinker {
public:
  Replacement visit(const Node &node) {
    if (node.results().size() != 1) return {};
    std::vector<Tensor> operands = node.operands();
    // Nodes are visited before their users, so the entry of a reused address is always overwritten.
    State &state = states_[id_of(node.result())] = State::other;
    if (node.is<ops::BatchMatmul>() || (node.is<ops::Pool>() && operands[0].dim(-1) == 1))
      state = State::epilogue;
    if (node.is<ops::Reshape>() && state_of(operands[0]) == State::epilogue &&
        has_one_use(operands[0]) && std::ranges::all_of(users_of(node.result()), is_pointwise))
      state = State::reshaped;
    if (!is_pointwise(node)) return {};
    std::erase_if(operands, [&](const Tensor &x) { return x.shape() != node.result().shape(); });
    // An op that is already in one matmul's epilogue stays there, or it would move back and forth
    // between two matmuls.
    for (const Tensor &x : operands)
      if (state_of(x) == State::epilogue) return state = State::epilogue, Replacement();
    for (const Tensor &x : operands)
      if (auto op = match<ops::Reshape>(x); op && state_of(x) == State::reshaped)
        return before_reshape(node, op->x.shape());
    return {};
  }

private:
  enum class State : uint8_t { other, epilogue, reshaped };

  static bool is_pointwise(const Node &node) { return node.def().traits.elementwise; }

  State state_of(const Tensor &x) const {
    auto entry = states_.find(id_of(x));
    return entry == states_.end() || !producer_of(x) ? State::other : entry->second;
  }

  /// The shape that operand `x` needs in order to broadcast to `source` as it did to `shape`. Empty
  /// if that needs a copy.
  static std::optional<Shape> regrouped(const Tensor &x, const Shape &shape, const Shape &source) {
    auto inner = match<ops::Reshape>(x);
    if (inner && inner->x.shape() == source && x.shape() == shape) return source;
    if (element_count(x.shape()) == 1) return Shape{};
    if (source == joined(shape, Shape{1})) return joined(x.shape(), Shape{1});
    if (!source.empty() && source.back() == shape.back() && x.dim(-1) == shape.back() &&
        element_count(x.shape()) == shape.back())
      return Shape{shape.back()};
    std::optional<Node> node = producer_of(inner ? inner->x : x);
    if (x.shape() == shape && !(node && node->def().traits.view)) return source;
    return std::nullopt;
  }

  static Replacement before_reshape(const Node &node, const Shape &source) {
    Shape shape = node.result().shape();
    auto fits = [&](const Tensor &x) { return regrouped(x, shape, source).has_value(); };
    if (element_count(shape) == 1 || !std::ranges::all_of(node.operands(), fits)) return {};
    OpArgs args = node.args();
    for (std::vector<Tensor> &group : args.operands)
      for (Tensor &x : group) {
        Shape wanted = regrouped(x, shape, source).value_or(source);
        if (auto inner = match<ops::Reshape>(x)) x = inner->x;
        if (x.shape() != wanted) x = reshape(x, wanted);
      }
    return reshape(build(node.graph(), node.def(), args)[0], shape);
  }

  std::unordered_map<const void *, State> states_;
};

} // namespace

void extend_epilogues(const Graph &graph) {
  ReshapeSinker sinker;
  rewrite(graph, [&](const Node &node) { return sinker.visit(node); });
}

} // namespace sartor
