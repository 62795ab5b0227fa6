// Canonicalises attention to the form that a back end fuses into one kernel: a matmul of views,
// then elementwise ops and a softmax that keep the scores' shape, then a second matmul.
#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/canonicalize/constants.h"

namespace sartor {
namespace {

constexpr int max_score_ops = 8;
// A scale within this factor of 1 can move across the matmul without overflowing ordinary scores.
constexpr double largest_moved_scale = 1024;

Shape matrix_of(const Tensor &x) { return {x.dim(-2), x.dim(-1)}; }

bool keeps_matrices(const Tensor &from, const Tensor &to) {
  return from.rank() >= 2 && to.rank() >= 2 && matrix_of(from) == matrix_of(to);
}

bool passes_scores_on(const Node &node) {
  return node.def().traits.elementwise ||
         (node.is<ops::Reshape>() && keeps_matrices(node.operands()[0], node.result()));
}

/// Whether `x` feeds only a softmax, through at most a few elementwise ops and reshapes.
bool leads_to_softmax(Tensor x) {
  for (int i = 0; i < max_score_ops && has_one_use(x); ++i) {
    Node user = users_of(x)[0];
    if (!passes_scores_on(user)) return user.is<ops::Softmax>();
    x = user.result();
  }
  return false;
}

struct Scaled {
  Tensor x;
  double scale = 1;
};

Scaled as_scaled(const Tensor &y) {
  std::optional<Node> node = producer_of(y);
  if (!node || (!node->is<ops::Multiply>() && !node->is<ops::Divide>())) return {y};
  std::vector<Tensor> x = node->operands();
  if (node->is<ops::Multiply>() && float_scalar(x[0])) std::swap(x[0], x[1]);
  double scale = std::abs(float_scalar(x[1]).value_or(0));
  if (!(scale * largest_moved_scale >= 1 && scale <= largest_moved_scale) ||
      x[0].type() != y.type())
    return {y};
  double factor = float_scalar(x[1]).value_or(1);
  return {x[0], node->is<ops::Divide>() ? 1 / factor : factor};
}

/// Splits off the scale of a query or key, which would otherwise need a kernel of its own. Leaves a
/// scale that can fuse with the elementwise op before it.
Scaled without_loose_scale(const Tensor &y) {
  Scaled scaled = as_scaled(y);
  std::optional<Node> source = producer_of(scaled.x);
  bool joins_source = source && source->def().traits.elementwise && has_one_use(scaled.x);
  return joins_source || !has_one_use(y) ? Scaled{y} : scaled;
}

/// A mask may broadcast the scores along a symbolic axis that is 1 in some runs. Broadcasting the
/// matmul's operands to `shape` instead is free, and gives every stage of the attention one shape.
Tensor widened_scores(const Tensor &x, const Shape &shape, int depth = 0) {
  std::optional<Node> node = producer_of(x);
  if (!node || !has_one_use(x) || x.rank() != std::ssize(shape) || depth == max_score_ops)
    return {};
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (x.dim(axis) != shape[axis] && x.dim(axis).is_constant()) return {};
  if (auto op = node->as<ops::BatchMatmul>()) {
    Shape left = shape;
    Shape right = shape;
    left.back() = op->x1.dim(-1);
    right[shape.size() - 2] = op->x2.dim(-2);
    return batch_matmul(broadcast_to(op->x1, left), broadcast_to(op->x2, right));
  }
  if (!node->def().traits.elementwise) return {};
  OpArgs args = node->args();
  for (std::vector<Tensor> &group : args.operands)
    if (Tensor widened = widened_scores(group[0], shape, depth + 1)) {
      group[0] = widened;
      return build(node->graph(), node->def(), args)[0];
    }
  return {};
}

Replacement tidy_score_op(const Node &node) {
  if (Scaled scaled = as_scaled(node.result()); node.is<ops::Divide>() && scaled.scale != 1)
    return scaled.x * scaled.scale;
  OpArgs args = node.args();
  const Shape &shape = node.result().shape();
  for (std::vector<Tensor> &group : args.operands)
    if (Tensor widened = group[0].shape() == shape ? Tensor() : widened_scores(group[0], shape);
        widened && widened.shape() == shape) {
      group[0] = widened;
      return build(node.graph(), node.def(), args);
    }
  return {};
}

/// Grouped-query attention: multiplies by the broadcast keys or values without copying the repeats.
Replacement without_repeats(const ops::BatchMatmul &op, const Tensor &result) {
  auto merged = match<ops::Reshape>(op.x2);
  if (!merged || !keeps_matrices(merged->x, op.x2) || is_constant(op.x2) ||
      matrix_batch(op.x1.shape()) != matrix_batch(op.x2.shape()))
    return {};
  auto turned = match<ops::Transpose>(merged->x);
  if (!match<ops::BroadcastTo>(turned ? turned->x : merged->x)) return {};
  Tensor grouped = reshape(op.x1, joined(matrix_batch(merged->x.shape()), matrix_of(op.x1)));
  return reshape(batch_matmul(grouped, merged->x), result.shape());
}

/// Exporters merge the head and batch axes only to transpose the keys, which strides cannot
/// express. Swaps the reshape and the transpose.
Replacement transpose_before_regrouping(const ops::Transpose &op) {
  auto merged = match<ops::Reshape>(op.x);
  auto swapping_last = [](int64_t rank) {
    return joined(axis_range(0, rank - 2), Ints{rank - 1, rank - 2});
  };
  if (!merged || !keeps_matrices(merged->x, op.x) ||
      permutation_of(op) != swapping_last(op.x.rank()))
    return {};
  return reshape(transpose(merged->x, swapping_last(merged->x.rank())),
                 permute(op.x.shape(), permutation_of(op)));
}

} // namespace

void prepare_attention(const Graph &graph) {
  rewrite(graph, [](const Node &node) {
    auto op = node.as<ops::Transpose>();
    return op ? transpose_before_regrouping(*op) : Replacement();
  });
  simplify(graph);
  rewrite(graph, [](const Node &node) -> Replacement {
    if (node.def().traits.elementwise)
      return leads_to_softmax(node.result()) ? tidy_score_op(node) : Replacement();
    auto op = node.as<ops::BatchMatmul>();
    if (!op) return {};
    Scaled query = without_loose_scale(op->x1);
    Scaled key = without_loose_scale(op->x2);
    if ((query.scale != 1 || key.scale != 1) && leads_to_softmax(node.result()))
      return batch_matmul(query.x, key.x) * (query.scale * key.scale);
    return without_repeats(*op, node.result());
  });
  simplify(graph);
}

} // namespace sartor
