// Each stitched region has this form, in which any part may be absent:
//
//   views of arguments -> prologue -> one anchor -> epilogue -> views that place the stores
//
// Prologue and epilogue are pointwise ops and lookups. An assembly stands in place of an anchor and
// its epilogue. Views and scalar constants are copied into each region that reads them.
#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "passes/fusion/views.h"
#include "passes/layout/windows.h"
#include "support/shape/polynomial.h"

#include <deque>
#include <unordered_set>

namespace sartor {
namespace {

// These keep a kernel's code, and the recursion over its ops, small.
constexpr int max_region_ops = 48;
constexpr int max_view_chain = 16;

/// Rows that lie across memory cost a cache line for each step of each register tile.
bool is_worth_transposing(const ops::BatchMatmul &op) {
  constexpr int64_t min_columns = 128, min_rows = 32, min_depth = 64;
  return provably_at_most(min_columns, op.x2.dim(-1)) &&
         provably_at_most(min_rows, op.x1.dim(-2)) &&
         !provably_at_most(op.x1.dim(-1), min_depth - 1) && match<ops::Transpose>(op.x1);
}

bool is_data_of_product(const Tensor &x) {
  return std::ranges::any_of(users_of(x), [&](const Node &user) {
    return is_contraction(user) && user.operands()[0].is(x);
  });
}

struct Region {
  const void *root;
  int ops = 0;
  bool has_fusion_root = false;
};

struct Placed {
  Node node;
  /// The loop region that holds the node, or 0.
  int block;
  /// For a view that its readers follow by strides.
  std::optional<StridedView> view = {};
  int view_depth = 0;
  Region *region = nullptr;
};

class Stitcher {
public:
  Stitcher(const Graph &graph, bool fuse) : fuse_(fuse) {
    collect(body_of(graph), 0);
    for (const void *id : order_) follow_view(placed_.at(id));
    for (const void *id : order_ | std::views::reverse) assign(placed_.at(id));
  }

  Replacement outline(const Node &root) {
    // New nodes may take the addresses of erased ones, but all new nodes are stitched ops.
    const Placed *placed = role_of(root) == Role::outside ? nullptr : &placed_.at(root.id());
    if (!placed || !placed->region || placed->region->root != root.id()) return {};
    Body body;
    gather(root.result(), placed->region, body);
    Block block = trace_block(root.graph(), types_of(body.inputs), [&](const auto &arguments) {
      TensorMap map;
      for (size_t i = 0; i < arguments.size(); ++i) map[id_of(body.inputs[i])] = arguments[i];
      for (const Node &node : body.nodes) replay(node, root.graph(), map);
      return std::vector{map.at(id_of(root.result()))};
    });
    return build(root.graph(), ops::Stitched::def, {{body.inputs}, {}, {block}});
  }

private:
  struct Body {
    std::vector<Tensor> inputs;
    std::vector<Node> nodes;
    std::unordered_set<const void *> seen;
  };

  void collect(const Block &block, int number) {
    for (const Node &node : block.nodes()) {
      for (const Block &region : node.regions()) collect(region, ++blocks_);
      placed_.emplace(node.id(), Placed{node, number});
      order_.push_back(node.id());
    }
  }

  Placed *placed_producer(const Tensor &tensor) {
    std::optional<Node> node = producer_of(tensor);
    return node && role_of(*node) != Role::outside ? &placed_.at(node->id()) : nullptr;
  }

  /// Whether `user` can read a tensor that lies as `view` says.
  static bool accepts(const Node &user, const Tensor &tensor, const StridedView &view) {
    if (role_of(user) == Role::outside) return false;
    if (user.is<ops::DequantizeLoad>())
      return view.has_dense_rows() || !is_data_of_product(user.result());
    if (auto product = user.as<ops::BatchMatmul>(); product && product->x1.is(tensor))
      return view.has_dense_rows() || !is_worth_transposing(*product);
    bool is_window_data =
        (user.is<ops::Convolve>() || user.is<ops::Pool>()) && user.operands()[0].is(tensor);
    if (!is_window_data || view.has_dense_rows()) return true;
    return is_shallow_convolution(user) &&
           std::ranges::none_of(window_axes(user), &WindowAxis::is_padded);
  }

  /// Leaves a view to its readers where all of them can follow it.
  void follow_view(Placed &placed) {
    if (role_of(placed.node) != Role::view) return;
    Tensor operand = placed.node.operands()[0];
    Placed *source = placed_producer(operand);
    bool is_chained = source && source->view;
    placed.view_depth =
        is_chained && !placed.node.is<ops::DequantizeLoad>() ? source->view_depth + 1 : 1;
    placed.view =
        apply_view(placed.node, is_chained ? *source->view : StridedView::dense(operand.shape()));
    Tensor result = placed.node.result();
    auto reads = [&](const Node &user) { return accepts(user, result, *placed.view); };
    if (placed.view &&
        (placed.view_depth > max_view_chain || !std::ranges::all_of(users_of(result), reads)))
      placed.view.reset();
  }

  void assign(Placed &placed) {
    Role role = role_of(placed.node);
    if (role == Role::outside || placed.region || placed.view) return;
    if (role == Role::view || !fuse_ || !join_users(placed))
      enter(placed, regions_.emplace_back(Region{placed.node.id()}));
    if (role == Role::view && fuse_) store_through_views(placed);
  }

  static void enter(Placed &placed, Region &region) {
    Role role = role_of(placed.node);
    placed.region = &region;
    ++region.ops;
    if (is_fusion_root(role) || role == Role::concat_like) region.has_fusion_root = true;
  }

  /// Whether `user` reads each element of its operand once, where it could as well compute it.
  static bool can_compute(const Node &user, const Tensor &operand) {
    if (auto take = user.as<ops::Take>())
      return take->x.rank() == 1 && !take->x.is(operand) &&
             role_of(*producer_of(operand)) == Role::pointwise;
    Role role = role_of(user);
    if (role == Role::pointwise) return user.result().shape() == operand.shape();
    return role == Role::streaming_root || role == Role::concat_like;
  }

  /// Puts a node into the region of its users, where they share one and it computes each of the
  /// node's elements just once.
  bool join_users(Placed &placed) {
    Role role = role_of(placed.node);
    Tensor result = placed.node.result();
    Region *region = nullptr;
    for (const Node &node : users_of(result)) {
      if (!can_compute(node, result)) return false;
      const Placed &user = placed_.at(node.id());
      if (user.block != placed.block || (region && region != user.region)) return false;
      region = user.region;
    }
    if (!region || region->ops >= max_region_ops || role == Role::concat_like ||
        (is_fusion_root(role) && region->has_fusion_root))
      return false;
    enter(placed, *region);
    return true;
  }

  /// Has the op behind a chain of reshapes and transposes store straight into the chain's result.
  void store_through_views(Placed &root) {
    std::vector<Placed *> chain;
    std::optional<StridedView> target = StridedView::dense(root.node.result().shape());
    for (Placed *link = &root; role_of(link->node) == Role::view; chain.push_back(link)) {
      target = undo_view(link->node, *target);
      Tensor operand = link->node.operands()[0];
      link = placed_producer(operand);
      if (!target || !link || !has_one_use(operand) || link->block != root.block ||
          chain.size() > max_view_chain)
        return;
    }
    if (!target->has_dense_rows()) return;
    for (Placed *link : chain) enter(*link, *root.region);
  }

  /// Lists, in order, the nodes that the region needs for `tensor`, and what they read.
  void gather(const Tensor &tensor, const Region *region, Body &body) {
    if (!body.seen.insert(id_of(tensor)).second) return;
    const Placed *placed = placed_producer(tensor);
    std::optional<Node> node = producer_of(tensor);
    bool is_scalar = node && node->is<ops::Constant>() && element_count(tensor.shape()) == 1;
    if (!node || (!is_scalar && (!placed || (placed->region != region && !placed->view))))
      return body.inputs.push_back(tensor);
    for (const Tensor &operand : node->operands()) gather(operand, region, body);
    body.nodes.push_back(*node);
  }

  bool fuse_;
  int blocks_ = 0;
  std::vector<const void *> order_;
  std::unordered_map<const void *, Placed> placed_;
  std::deque<Region> regions_;
};

} // namespace

void stitch(const Graph &graph, bool fuse) {
  Stitcher stitcher(graph, fuse);
  rewrite(graph, [&](const Node &node) { return stitcher.outline(node); });
  remove_common_subexpressions(graph);
}

} // namespace sartor
