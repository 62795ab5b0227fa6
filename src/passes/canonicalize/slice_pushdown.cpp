// Slice pushdown. A model that reads one position of a sequence, such as a class token or the last
// logits, need not compute the others. The slice moves towards the inputs through every op that
// treats positions independently.
#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

// A value with two users is handled in the next round, after CSE has merged their slices.
constexpr int max_rounds = 8;
constexpr int max_ops_searched = 48;

/// A slice of at most one position along `axis`.
struct Position {
  int64_t axis;
  Dim start, size;

  Position along(int64_t other) const { return {other, start, size}; }
  Tensor of(const Tensor &x) const {
    Shape starts(x.rank(), 0);
    Shape sizes = x.shape();
    starts[axis] = start;
    sizes[axis] = size;
    return slice_view(x, starts, sizes, Ints(x.rank(), 1));
  }
};

std::optional<Position> position_of(const ops::SliceView &op) {
  std::optional<Position> found;
  for (int64_t axis = 0; axis < op.x.rank(); ++axis) {
    if (op.starts[axis] == 0 && op.sizes[axis] == op.x.dim(axis) && op.steps[axis] == 1) continue;
    if (found || op.steps[axis] != 1 || !provably_at_most(op.sizes[axis], 1) ||
        depends_on_data(op.starts[axis]) || depends_on_data(op.sizes[axis]))
      return std::nullopt;
    found = {axis, op.starts[axis], op.sizes[axis]};
  }
  return found;
}

/// The operand's axis that maps one to one onto `axis` of the result, if there is one.
std::optional<int64_t> source_axis(const Node &node, size_t operand, int64_t axis) {
  Tensor x = node.operands()[operand];
  const Shape shape = node.result().shape();
  int64_t aligned = axis + x.rank() - std::ssize(shape);
  if (node.def().traits.elementwise)
    return aligned >= 0 && x.dim(aligned) != 1 ? std::optional(aligned) : std::nullopt;
  if (auto op = node.as<ops::Transpose>()) return permutation_of(*op)[axis];
  if (node.is<ops::BatchMatmul>() && operand == 0 && aligned == x.rank() - 2) return aligned;
  if (auto op = node.as<ops::AttentionCore>(); op && aligned == x.rank() - 2 && aligned >= 0) {
    constexpr size_t mask_operand = 3;
    if (operand == 0 || (operand == mask_operand && op->mask && x.dim(aligned) != 1))
      return aligned;
  }
  if ((node.is<ops::Softmax>() || node.is<ops::LogSoftmax>() || node.is<ops::LayerNormCore>() ||
       node.is<ops::RmsNormCore>()) &&
      axis < x.rank() - 1)
    return axis;
  for (int64_t i = 0; node.is<ops::Reshape>() && i < x.rank(); ++i)
    if (x.dim(i) == shape[axis] &&
        element_count(sublist(x.shape(), 0, i)) == element_count(sublist(shape, 0, axis)))
      return i;
  return std::nullopt;
}

/// Whether a slice of `x` can be pushed as far as a matmul, which is where it saves work.
bool reaches_matmul(const Tensor &x, int64_t axis, int &budget) {
  std::optional<Node> node = producer_of(x);
  if (!node || node->results().size() != 1 || budget-- == 0) return false;
  std::vector<Tensor> operands = node->operands();
  for (size_t i = 0; i < operands.size() && budget > 0; ++i) {
    std::optional<int64_t> source = source_axis(*node, i, axis);
    bool multiplies = node->is<ops::BatchMatmul>() || node->is<ops::AttentionCore>();
    if (source && (multiplies || reaches_matmul(operands[i], *source, budget))) return true;
  }
  return false;
}

bool pays_to_slice(const Tensor &x, int64_t axis) {
  int budget = max_ops_searched;
  return has_one_use(x) && x.dim(axis) != 1 && reaches_matmul(x, axis, budget);
}

Tensor slice_operands(const Node &node, const Position &position) {
  Shape shape = node.result().shape();
  OpArgs args = node.args();
  for (size_t i = 0; i < args.operands.size() && !args.operands[i].empty(); ++i) {
    std::optional<int64_t> axis = source_axis(node, i, position.axis);
    if (!axis) continue;
    Tensor &x = args.operands[i][0];
    // A symbolic size may be 1 in some runs.
    Shape whole = x.shape();
    whole[*axis] = shape[position.axis];
    x = position.along(*axis).of(whole == x.shape() ? x : broadcast_to(x, whole));
  }
  if (auto op = node.as<ops::AttentionCore>()) {
    constexpr size_t offset_operand = 4;
    Tensor offset = op->offset ? astype(op->offset, DType::int64)
                               : constant(node.graph(), Array::scalar(int64_t{0}));
    if (op->causal || op->left_window >= 0 || op->right_window >= 0)
      args.operands[offset_operand] = {offset + position.start};
  }
  shape[position.axis] = position.size;
  return node.is<ops::Reshape>() ? reshape(args.operands[0][0], shape)
                                 : build(node.graph(), node.def(), args)[0];
}

/// Slices the operand of a `take` with one constant index. The `take` stays, so that an empty axis
/// is still an error.
Tensor take_from_slice(const ops::Take &op) {
  auto indices = match<ops::Constant>(op.indices);
  int64_t axis = normalize_axis(op.axis, op.x.rank());
  const Dim &length = op.x.dim(axis);
  if (!indices || indices->value.size() != 1 || provably_at_most(length, 1) ||
      !pays_to_slice(op.x, axis))
    return {};
  auto index = get_element<int64_t>(indices->value, 0);
  if (index == 0 || index == -1) {
    Dim size = Dim::min(length, 1);
    return take(Position{axis, index == 0 ? 0 : length - size, size}.of(op.x), op.indices, axis);
  }
  if (!length.is_constant() || index < -length.value() || index >= length.value()) return {};
  return take(Position{axis, index < 0 ? length + index : index, 1}.of(op.x), op.indices * 0, axis);
}

Tensor pushed_down(const Node &node) {
  if (auto op = node.as<ops::Take>()) return take_from_slice(*op);
  auto op = node.as<ops::SliceView>();
  std::optional<Position> position = op ? position_of(*op) : std::nullopt;
  if (!op || !position || !pays_to_slice(op->x, position->axis)) return {};
  std::optional<Node> source = producer_of(op->x);
  return source ? slice_operands(*source, *position) : Tensor();
}

} // namespace

void push_slices_down(const Graph &graph) {
  for (int round = 0; round < max_rounds; ++round) {
    bool has_changed = false;
    rewrite(graph, [&](const Node &node) {
      Tensor replacement = pushed_down(node);
      has_changed = has_changed || replacement;
      return replacement ? Replacement(replacement) : Replacement();
    });
    if (!has_changed) return;
    simplify(graph);
  }
}

} // namespace sartor
