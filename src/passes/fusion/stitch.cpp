// Each stitched region has this form, in which any part may be absent:
//
//   views of arguments -> prologue -> one fusion root -> epilogue -> views that place the stores
//
// The prologue and epilogue are elementwise ops and lookups (see roles.h). A concat-like op takes
// the place of a fusion root and its epilogue. Views and scalar constants are duplicated into each
// region that reads them.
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

// These limits bound a kernel's code size, and the depth of recursion over its ops.
constexpr int max_region_ops = 48;
constexpr int max_view_chain = 16;
// Each gather of a chain waits for the one before. A short loop body lets a CPU overlap the waits
// of several iterations.
constexpr int max_gather_chain = 2;

/// Whether to materialise a transposed left operand. Read in place, it costs a cache line for each
/// k index of each register tile.
bool is_worth_transposing(const ops::BatchMatmul &op) {
  constexpr int64_t min_columns = 128, min_rows = 32, min_k = 64;
  // In a narrow operand those lines are close together, and few panels read them again.
  constexpr int64_t max_narrow_rows = 256;
  if (op.x2.dim(-1) == min_columns && provably_at_most(op.x1.dim(-2), max_narrow_rows))
    return false;
  return provably_at_most(min_columns, op.x2.dim(-1)) &&
         provably_at_most(min_rows, op.x1.dim(-2)) && !provably_at_most(op.x1.dim(-1), min_k - 1);
}

/// Whether `user` slices a quarter or more of a transpose, for such a matmul.
bool slices_for_matmul(const Node &user) {
  return user.is<ops::SliceView>() && match<ops::Transpose>(user.operands()[0]) &&
         std::ranges::any_of(users_of(user.result()), [&](const Node &next) {
           auto op = as_matmul(next);
           return op && op->x1.is(user.result()) && is_worth_transposing(*op) &&
                  provably_at_most(element_count(user.operands()[0].shape()),
                                   element_count(op->x1.shape()) * 4);
         });
}

bool is_contraction_data(const Tensor &x) {
  return std::ranges::any_of(users_of(x), [&](const Node &user) {
    return is_contraction(user) && user.operands()[0].is(x);
  });
}

/// Whether `user` changes part of a tensor from which its other `operand` is computed. That operand
/// must be in memory first, or the change could not be made in place.
bool reads_updated_tensor(const Node &user, const Tensor &operand) {
  if (!user.is<ops::ScatterUpdate>() && !user.is<ops::Overwrite>()) return false;
  Tensor updated = user.operands()[0];
  if (updated.is(operand)) return false;
  while (match<ops::Reshape>(updated) || match<ops::BitCast>(updated))
    updated = producer_of(updated)->operands()[0];
  // What a view reads is in memory already, unless that is another view.
  std::optional<Node> source = producer_of(operand);
  std::vector<Role> fusable{Role::view};
  if (source && role_of(*source) != Role::view)
    fusable = {Role::view, Role::pointwise, Role::lookup};
  std::unordered_set<const void *> seen;
  for (std::vector pending{operand}; !pending.empty();) {
    Tensor x = pending.back();
    pending.pop_back();
    if (x.is(updated)) return true;
    std::optional<Node> node = producer_of(x);
    if (node && contains(fusable, role_of(*node)) && seen.insert(id_of(x)).second)
      pending = joined(std::move(pending), node->operands());
  }
  return false;
}

struct Region {
  const void *root;
  int ops = 0;
  bool has_fusion_root = false;
};

struct Placed {
  Node node;
  /// The number of the nested block that holds the node, or 0 at the top level.
  int block;
  /// Set for a view op that its users read through strides, with no copy.
  std::optional<StridedView> view = {};
  int view_depth = 0;
  Region *region = nullptr;
  /// Whether the node is a gather, or is computed from one by elementwise ops.
  bool follows_gather = false;
  /// The longest chain of gathers in its region whose indices depend on the node.
  int later_gathers = 0;
};

class Stitcher {
public:
  Stitcher(const Graph &graph, bool fuse) : fuse_(fuse) {
    collect(body_of(graph), 0);
    for (const void *id : order_) follow_view(placed_.at(id));
    for (const void *id : order_) follow_gathers(placed_.at(id));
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

  /// Whether `user` can read `tensor` in place with the layout `view`.
  static bool accepts(const Node &user, const Tensor &tensor, const StridedView &view) {
    if (role_of(user) == Role::outside || reads_updated_tensor(user, tensor)) return false;
    if (user.is<ops::DequantizeLoad>()) {
      // Such a kernel reads the channels of neighbouring pixels as one run.
      if (is_contraction_data(user.result()) &&
          std::ranges::any_of(users_of(user.result()), is_shallow_convolution))
        return view.strides == row_major_strides(view.shape);
      return view.has_dense_rows() || !is_contraction_data(user.result());
    }
    if (auto matmul = as_matmul(user); matmul && matmul->x1.is(tensor))
      return view.has_dense_rows() ||
             (tensor.dtype() == user.result().dtype() &&
              !(match<ops::Transpose>(tensor) && is_worth_transposing(*matmul)));
    if (slices_for_matmul(user)) return view.has_dense_rows();
    bool is_window_data =
        (user.is<ops::Convolve>() || user.is<ops::Pool>()) && user.operands()[0].is(tensor);
    if (!is_window_data || view.has_dense_rows()) return true;
    return is_shallow_convolution(user) &&
           std::ranges::none_of(window_axes(user), &WindowAxis::is_padded);
  }

  /// Folds a view op into its users' loads if all of them accept its strides.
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

  void follow_gathers(Placed &placed) {
    auto follows = [&](const Tensor &x) {
      const Placed *source = placed_producer(x);
      return source && source->follows_gather;
    };
    placed.follows_gather = role_of(placed.node) == Role::pointwise
                                ? std::ranges::any_of(placed.node.operands(), follows)
                                : placed.node.is<ops::Take>();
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

  /// Whether `user` reads each element of `operand` once, so that fusing its producer repeats no
  /// work.
  static bool can_compute(const Node &user, const Tensor &operand) {
    if (auto take = user.as<ops::Take>())
      return take->x.rank() == 1 && !take->x.is(operand) &&
             role_of(*producer_of(operand)) == Role::pointwise;
    Role role = role_of(user);
    if (role == Role::pointwise) return user.result().shape() == operand.shape();
    return role == Role::streaming_root ||
           (role == Role::concat_like && !reads_updated_tensor(user, operand));
  }

  /// Fuses a node into its users' region, if they are all in one region and each of the node's
  /// elements would be computed only once.
  bool join_users(Placed &placed) {
    Role role = role_of(placed.node);
    Tensor result = placed.node.result();
    Region *region = nullptr;
    int later_gathers = 0;
    for (const Node &node : users_of(result)) {
      if (!can_compute(node, result)) return false;
      const Placed &user = placed_.at(node.id());
      if (user.block != placed.block || (region && region != user.region)) return false;
      region = user.region;
      later_gathers = std::max(later_gathers, user.later_gathers + (node.is<ops::Take>() ? 1 : 0));
    }
    if (placed.follows_gather && later_gathers >= max_gather_chain) return false;
    if (!region || region->ops >= max_region_ops || role == Role::concat_like ||
        (is_fusion_root(role) && region->has_fusion_root))
      return false;
    placed.later_gathers = later_gathers;
    enter(placed, *region);
    return true;
  }

  /// Makes the producer behind a sequence of reshapes and transposes store directly into the result
  /// of the last one.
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

  /// Collects the region's nodes that `tensor` depends on, in topological order, and their inputs.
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
