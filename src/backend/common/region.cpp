#include "backend/common/region.h"

#include "passes/fusion/roles.h"
#include "support/message.h"

namespace sartor::codegen {
namespace {

/// The view ops that lead to `tensor`, last first, and the tensor at which they start.
std::pair<std::vector<Node>, Tensor> views_behind(Tensor tensor) {
  std::vector<Node> views;
  for (std::optional<Node> node = producer_of(tensor); node && role_of(*node) == Role::view;
       node = producer_of(tensor)) {
    views.push_back(*node);
    tensor = node->operands()[0];
  }
  return {views, tensor};
}

StridedView expect_strided(const std::optional<StridedView> &view) {
  if (!view) fail("internal error: a stitched view has no strides");
  return *view;
}

std::vector<Piece> concatenated_pieces(const ops::Concatenate &op, const StridedView &store) {
  int64_t axis = normalize_axis(op.axis, std::ssize(store.shape));
  Shape corner(store.shape.size(), 0);
  Shape sizes = store.shape;
  std::vector<Piece> pieces;
  for (const Tensor &array : op.arrays) {
    sizes[axis] = array.dim(axis);
    pieces.push_back({array, store.window(corner, sizes)});
    corner[axis] = corner[axis] + sizes[axis];
  }
  return pieces;
}

/// Peels a slab of padding off each end of each axis. The remainder is the operand.
std::vector<Piece> padded_pieces(const ops::PadConstant &op, StridedView rest) {
  std::vector<Piece> pieces;
  for (int64_t axis = 0; axis < op.x.rank(); ++axis) {
    auto slab = [&](const Dim &start, const Dim &size) {
      Shape corner(rest.shape.size(), 0);
      Shape sizes = rest.shape;
      corner[axis] = start;
      sizes[axis] = size;
      return rest.window(corner, sizes);
    };
    pieces.push_back({op.value, slab(0, op.before[axis])});
    pieces.push_back({op.value, slab(op.before[axis] + op.x.dim(axis), op.after[axis])});
    rest = slab(op.before[axis], op.x.dim(axis));
  }
  pieces.push_back({op.x, rest});
  return pieces;
}

} // namespace

std::optional<ops::DequantizeLoad> dequantization_of(const Node &contraction, int side) {
  auto op = contraction.as<ops::QuantizedMatmul>();
  if (op && side == 1)
    return ops::DequantizeLoad{op->weights, op->scale,      op->zero_point, op->table,
                               op->dtype,   op->as_float16, op->sum_bits,   op->value_bits};
  if (op && op->x.dtype() != op->dtype)
    return ops::DequantizeLoad{op->x, {}, op->x_zero_point, {}, op->dtype, false, 0, 0};
  return match<ops::DequantizeLoad>(Viewed(contraction.operands()[side]).source);
}

Region::Region(const Node &stitched)
    : stitched(stitched), computed(stitched.regions()[0].results()[0]),
      store(StridedView::dense(computed.shape())) {
  auto [views, source] = views_behind(computed);
  std::optional<Node> producer = producer_of(source);
  // In a pure copy the views apply to the loads. A final reshape applies to the store instead,
  // since the load's strides may not express it.
  if (!producer || role_of(*producer) == Role::outside)
    views.resize(!views.empty() && views[0].is<ops::Reshape>() ? 1 : 0, stitched);
  for (const Node &view : views) {
    store = expect_strided(undo_view(view, store));
    computed = view.operands()[0];
  }
  for (const Node &node : stitched.regions()[0].nodes())
    if (is_fusion_root(role_of(node)) || role_of(node) == Role::concat_like) root = node;
}

const Node &Region::fusion_root() const {
  if (!root) fail("internal error: expected a region with a fusion root");
  return *root;
}

std::pair<Tensor, StridedView> Region::resolve(const Tensor &tensor) const {
  auto [views, source] = views_behind(tensor);
  StridedView view = StridedView::dense(source.shape());
  for (const Node &node : views | std::views::reverse)
    view = expect_strided(apply_view(node, view));
  if (producer_of(source)) return {source, view}; // A scalar constant.
  std::vector<Tensor> arguments = stitched.regions()[0].arguments();
  return {
      stitched.operands()[std::ranges::find(arguments, id_of(source), id_of) - arguments.begin()],
      view};
}

std::vector<Piece> pieces_of(const Region &region, bool in_place) {
  if (in_place && (!region.root || region.root->is<ops::ScatterUpdate>())) return {};
  if (!region.root) return {{region.computed, region.store}};
  if (auto op = region.root->as<ops::ScatterUpdate>()) return {{op->x, region.store}};
  if (auto op = region.root->as<ops::Overwrite>()) {
    std::vector<Piece> pieces;
    if (!in_place) pieces.push_back({op->x, region.store});
    if (element_count(op->update.shape()) != 0)
      pieces.push_back({op->update, region.store.window(op->starts, op->update.shape())});
    return pieces;
  }
  auto concatenation = region.root->as<ops::Concatenate>();
  std::vector<Piece> pieces =
      concatenation ? concatenated_pieces(*concatenation, region.store)
                    : padded_pieces(ops::PadConstant::read(region.root->args()), region.store);
  if (in_place) pieces.erase(pieces.begin());
  std::erase_if(pieces, [](const Piece &piece) { return element_count(piece.target.shape) == 0; });
  return pieces;
}

} // namespace sartor::codegen
