#include "npu/lower/lowering.h"

#include "graph/rebuild.h"
#include "graph/rules.h"
#include "npu/lower/constants.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor::tosa {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t max_unrolled_nodes = 50000;

bool any_node(const Block &block, const std::function<bool(const Node &)> &matches) {
  return std::ranges::any_of(block.nodes(), [&](const Node &node) {
    return matches(node) || std::ranges::any_of(node.regions(), [&](const Block &inner) {
             return any_node(inner, matches);
           });
  });
}

class Unroller {
public:
  explicit Unroller(const Target &target) : target_(target) {}

  Replacement visit(const Node &node, Translation &to, const AddBlock &add_block) {
    ++nodes_;
    Replacement other;
    if (node.is<ops::WhileLoop>())
      other = unroll(node, to, add_block);
    else if (node.is<ops::Cond>())
      other = decide(ops::Cond::read(node.args()), to, add_block);
    else if (auto op = node.as<ops::Bind>())
      other = pin(*op, to);
    else if (node.def().traits.containers && !node.def().traits.effect)
      other = read_list(node, to.args_of(node));
    has_changed = has_changed || other.tensors;
    return other;
  }

  bool has_changed = false;

private:
  std::optional<int64_t> number(const Tensor &x) {
    std::optional<Array> value = constants_.of(x);
    return value && value->size() == 1 ? std::optional(get_element<int64_t>(*value, 0))
                                       : std::nullopt;
  }

  Replacement decide(const ops::Cond &op, const Translation &to, const AddBlock &add_block) {
    std::optional<int64_t> holds = number(mapped(to.tensors, {op.predicate})[0]);
    return holds ? Replacement(add_block(*holds != 0 ? op.when_true : op.when_false, {}, {}))
                 : Replacement();
  }

  Replacement pin(const ops::Bind &op, Translation &to) {
    std::optional<Array> known = constants_.of(mapped(to.tensors, {op.values})[0]);
    if (!known) return {};
    Ints values = get_elements<int64_t>(*known);
    for (size_t i = 0; i < values.size(); ++i)
      if (values[i] < 0 && !is_signed_symbol(op.symbols[i].symbol())) return {};
    for (size_t i = 0; i < values.size(); ++i) to.sizes[op.symbols[i].symbol()] = values[i];
    return Tensors();
  }

  bool is_worth_unrolling(const ops::WhileLoop &op) const {
    auto holds_floats = [](const Tensor &x) { return is_float(x.dtype()); };
    if (!target_.has("pro_fp") && std::ranges::any_of(op.initial, holds_floats)) return false;
    return !target_.has("controlflow") ||
           !std::ranges::all_of(op.body.arguments(), has_fixed_shape) ||
           any_node(op.body, [](const Node &node) {
             return node.is<ops::Bind>() || !std::ranges::all_of(node.results(), has_fixed_shape);
           });
  }

  /// Gives up where constants stop deciding, and leaves what it built as dead code.
  Replacement unroll(const Node &node, const Translation &to, const AddBlock &add_block) {
    auto op = ops::WhileLoop::read(node.args());
    if (!is_worth_unrolling(op)) return {};
    Tensors values = mapped(to.tensors, op.initial);
    bool had_changed = has_changed;
    while (nodes_ < max_unrolled_nodes) {
      ++nodes_;
      std::optional<int64_t> goes_on = number(add_block(op.condition, values, op.symbols)[0]);
      if (!goes_on) break;
      if (*goes_on == 0) return values;
      values = add_block(op.body, values, op.symbols);
    }
    has_changed = had_changed;
    return {};
  }

  /// The tensors of a list that straight code built.
  std::optional<Tensors> entries(const Tensor &list) {
    std::vector<Node> changes;
    std::optional<Node> node = producer_of(list);
    for (; node && (node->is<ops::ListPush>() || node->is<ops::ListInsert>() ||
                    node->is<ops::ListErase>() || node->is<ops::ListPick>());
         node = producer_of(node->operands()[0]))
      changes.push_back(*node);
    if (!node || list.type().is_optional() ||
        !(node->is<ops::MakeList>() ||
          (node->is<ops::EmptyContainer>() && !node->result().type().is_optional())))
      return std::nullopt;
    Tensors all = node->operands();
    for (const Node &change : changes | std::views::reverse) {
      Tensors x = change.operands();
      bool adds = change.is<ops::ListPush>() || change.is<ops::ListInsert>();
      std::optional<int64_t> at =
          change.is<ops::ListPush>() ? std::ssize(all) : place(x.back(), all, adds);
      if (!at) return std::nullopt;
      if (adds)
        all.insert(all.begin() + *at, x[1]);
      else if (change.is<ops::ListErase>())
        all.erase(all.begin() + *at);
      else
        all = {Tensor(all[*at])};
    }
    return all;
  }

  std::optional<int64_t> place(const Tensor &position, const Tensors &all, bool may_be_end) {
    std::optional<int64_t> at = number(position);
    if (at && *at < 0) *at += std::ssize(all);
    return at && *at >= 0 && *at < std::ssize(all) + (may_be_end ? 1 : 0) ? at : std::nullopt;
  }

  Replacement read_list(const Node &node, const OpArgs &args) {
    using namespace ops;
    if (!node.is<ListLength>() && !node.is<ListGet>() && !node.is<ListPop>() &&
        !node.is<ListStack>() && !node.is<ListConcatenate>() && !node.is<JoinList>())
      return {};
    const Tensor &list = args.operands[0][0];
    std::optional<Tensors> all = entries(list);
    if (all && node.is<ListLength>())
      return constant(graph_of(list), Array::scalar(std::ssize(*all)));
    if (!all || all->empty()) return {};
    if (node.is<ListPop>()) return Tensors{list_erase(list, -1), all->back()};
    if (node.is<ListGet>()) {
      std::optional<int64_t> at = place(args.operands[1][0], *all, false);
      return at ? Replacement((*all)[*at]) : Replacement();
    }
    int64_t axis = std::get<int64_t>(args.attributes[0]);
    return node.is<ListStack>() || (node.is<JoinList>() && JoinList::read(args).stacks)
               ? stack(*all, axis)
               : concatenate(*all, axis);
  }

  const Target &target_;
  Constants constants_;
  int64_t nodes_ = 0;
};

} // namespace

std::optional<Graph> unrolled(const Graph &graph, const Target &target) {
  if (!any_node(body_of(graph), [](const Node &node) {
        return node.def().binds_symbols() ||
               (node.def().traits.containers && !node.def().traits.effect);
      }))
    return std::nullopt;
  Unroller unroller(target);
  Graph straight =
      rebuild(body_of(graph), {.intercept = std::bind_front(&Unroller::visit, &unroller)});
  return unroller.has_changed ? std::optional(straight) : std::nullopt;
}

} // namespace sartor::tosa
