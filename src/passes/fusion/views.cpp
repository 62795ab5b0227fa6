#include "passes/fusion/views.h"

#include "graph/rules.h"

namespace sartor {
namespace {

struct Run {
  Dim size, stride;
};

/// Merges adjacent axes that one stride can traverse. Returns the innermost run first.
std::vector<Run> even_runs(const StridedView &view) {
  std::vector<Run> runs;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] == 1) continue;
    if (!runs.empty() && view.strides[axis] == runs.back().size * runs.back().stride)
      runs.back().size = runs.back().size * view.shape[axis];
    else
      runs.push_back({view.shape[axis], view.strides[axis]});
  }
  return runs;
}

std::optional<StridedView> reshaped(const StridedView &view, const Shape &shape) {
  std::vector<Run> runs = even_runs(view);
  if (runs.empty() || contains(shape, Dim(0))) runs = {{1, 1}};
  StridedView result{shape, Shape(shape.size()), view.offset};
  auto run = runs.begin();
  Dim covered = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    result.strides[axis] = run->stride * covered;
    covered = covered * shape[axis];
    // The outermost run takes all that is left, since the element counts are equal.
    if (covered == run->size && run + 1 != runs.end()) {
      ++run;
      covered = 1;
    }
  }
  return run + 1 == runs.end() ? std::optional(result) : std::nullopt;
}

StridedView permuted(const StridedView &view, const Ints &order) {
  return {permute(view.shape, order), permute(view.strides, order), view.offset};
}

} // namespace

StridedView StridedView::broadcast(const Shape &target) const {
  StridedView result{target, Shape(target.size(), 0), offset};
  size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    bool is_same = shape[axis] == target[added + axis];
    result.strides[added + axis] = strides[axis] * (is_same ? 1 : Dim::min(shape[axis] - 1, 1));
  }
  return result;
}

StridedView StridedView::window(const Shape &starts, const Shape &sizes) const {
  StridedView result{sizes, strides, offset};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    result.offset = result.offset + starts[axis] * strides[axis];
  return result;
}

std::optional<StridedView> apply_view(const Node &node, const StridedView &operand) {
  if (node.is<ops::DequantizeLoad>()) return operand;
  if (node.is<ops::Reshape>()) return reshaped(operand, node.result().shape());
  if (node.is<ops::BroadcastTo>()) return operand.broadcast(node.result().shape());
  if (auto op = node.as<ops::Transpose>()) return permuted(operand, permutation_of(*op));
  if (auto op = node.as<ops::SlidingWindows>())
    return StridedView{node.result().shape(), window_strides(*op, operand.strides), operand.offset};
  auto op = ops::SliceView::read(node.args());
  StridedView result = operand.window(op.starts, op.sizes);
  // On an axis of symbolic size the step may be arbitrarily large, so clamp a huge step to the
  // size.
  for (size_t axis = 0; axis < op.steps.size(); ++axis) {
    Dim reach = std::abs(op.steps[axis]) > INT32_MAX
                    ? Dim::min(std::abs(op.steps[axis]), operand.shape[axis])
                    : std::abs(op.steps[axis]);
    result.strides[axis] = result.strides[axis] * reach * (op.steps[axis] < 0 ? -1 : 1);
  }
  return result;
}

std::optional<StridedView> undo_view(const Node &node, const StridedView &result) {
  if (auto op = node.as<ops::Reshape>()) return reshaped(result, op->x.shape());
  if (auto op = node.as<ops::Transpose>())
    return permuted(result, inverse_permutation(permutation_of(*op)));
  return std::nullopt;
}

Viewed::Viewed(const Tensor &x) : source(x) {
  for (std::optional<Node> node = producer_of(source); node && node->def().traits.view;
       node = producer_of(source)) {
    views.push_back(*node);
    source = node->operands()[0];
  }
  std::ranges::reverse(views);
}

std::optional<StridedView> Viewed::strides() const {
  std::optional<StridedView> view = StridedView::dense(source.shape());
  for (const Node &node : views)
    if (view) view = apply_view(node, *view);
  return view;
}

Tensor Viewed::applied_to(Tensor other) const {
  for (const Node &view : views)
    other = build(view.graph(), view.def(), {{{other}}, view.args().attributes, {}})[0];
  return other;
}

} // namespace sartor
