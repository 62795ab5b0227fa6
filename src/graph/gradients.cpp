#include "graph/gradients.h"

#include "graph/control_flow.h"
#include "support/shape/polynomial.h"

#include <unordered_set>

namespace sartor {
namespace {

Tensor map_list(const Tensor &list, const std::function<Tensor(const Tensor &position)> &item) {
  Tensor empty = graph_of(list).empty_list(list.dtype());
  if (list.type().rank_kind == RankKind::free) return empty;
  auto append = [&](const Tensor &position, const std::vector<Tensor> &mapped) {
    return std::vector{list_push(mapped[0], item(position))};
  };
  return for_loop(0, list_length(list), append, {empty})[0];
}

void add_captured(const Block &block, std::unordered_set<const void *> &known,
                  std::vector<Tensor> &captured) {
  auto use = [&](const std::vector<Tensor> &tensors) {
    for (const Tensor &tensor : tensors)
      if (known.insert(id_of(tensor)).second) captured.push_back(tensor);
  };
  for (const Tensor &argument : block.arguments()) known.insert(id_of(argument));
  for (const Node &node : block.nodes()) {
    use(node.operands());
    for (const Block &region : node.regions()) add_captured(region, known, captured);
    for (const Tensor &result : node.results()) known.insert(id_of(result));
  }
  use(block.results());
}

/// The sum of two parts that are padded with zeros, as the gradients of slices are, if the second
/// follows right after the first. Otherwise null.
Tensor joined_parts(const Tensor &a, const Tensor &b) {
  auto first = match<ops::PadEnds>(a), second = match<ops::PadEnds>(b);
  auto adds_zeros = [](const std::optional<ops::PadEnds> &op) {
    auto is_size = [](const Dim &amount) { return provably_at_most(0, amount); };
    return op && op->mode == "constant" && float_scalar(op->value) == 0 &&
           std::ranges::all_of(joined(op->before, op->after), is_size);
  };
  if (!adds_zeros(first) || !adds_zeros(second) || a.shape() != b.shape()) return {};
  int64_t axis = std::ranges::mismatch(first->before, second->before).in1 - first->before.begin();
  if (axis == a.rank() || first->before[axis] + first->x.dim(axis) != second->before[axis])
    return {};
  second->before[axis] = first->before[axis];
  first->after[axis] = second->after[axis];
  if (first->before != second->before || first->after != second->after) return {};
  Tensor both = concatenate({first->x, second->x}, axis);
  return both.shape() == a.shape() ? both
                                   : pad_ends(both, first->value, first->before, first->after);
}

/// a + b, as a concatenation where `b` is a neighbour of `a`, or of one of its two terms.
Tensor sum_of_parts(const Tensor &a, const Tensor &b) {
  auto neighbours = [](const Tensor &x, const Tensor &y) {
    Tensor both = joined_parts(x, y);
    return both ? both : joined_parts(y, x);
  };
  if (Tensor both = neighbours(a, b)) return both;
  if (auto terms = match<ops::Add>(a)) {
    if (Tensor both = neighbours(terms->x1, b)) return sum_of_parts(terms->x2, both);
    if (Tensor both = neighbours(terms->x2, b)) return sum_of_parts(terms->x1, both);
  }
  return a + b;
}

} // namespace

bool carries_gradient(const Tensor &x) {
  return (is_float(x.dtype()) && !is_storage(x.dtype())) || is_complex(x.dtype());
}

Tensor zeros_of(const Tensor &x, const Shape &shape) {
  return broadcast_to(scalar_like(x, 0), shape);
}

Tensor zeros_like(const Tensor &x) {
  if (x.type().is_tensor()) return zeros_of(x, x.shape());
  return map_list(x, [&](const Tensor &position) { return zeros_like(list_get(x, position)); });
}

Tensor add_gradients(const Tensor &a, const Tensor &b) {
  if (a.type().is_tensor()) return sum_of_parts(a, b);
  if (b.type().rank_kind == RankKind::free) return b;
  return map_list(a, [&](const Tensor &position) {
    Tensor first = list_get(a, position);
    return first + reshape(list_get(b, position), first.shape());
  });
}

Tensor unbroadcast(const Tensor &dy, const Shape &shape) {
  if (dy.shape() == shape) return dy;
  if (!is_complex(dy.dtype())) return sum_to(dy, shape);
  Tensor re = sum_to(real(dy), shape);
  return complex(re, sum_to(imag(dy), shape));
}

Tensor times_slope(const Tensor &dy, const Tensor &slope) {
  // Keep a finite slope even where dy is 0: a second derivative needs it.
  Tensor is_unused = equal(dy, 0);
  Tensor spoils = where(isfinite(slope), false, is_unused);
  return dy * where(spoils, 0, slope);
}

Tensor norm_from(const Tensor &total, double power) {
  Tensor root = power == 2 ? sqrt(total) : sartor::power(total, 1 / power);
  return where(equal(total, 0), 0, root);
}

std::vector<Tensor> captured_by(const Node &node) {
  std::unordered_set<const void *> known;
  std::vector<Tensor> captured;
  for (const Block &region : node.regions()) add_captured(region, known, captured);
  return captured;
}

} // namespace sartor
