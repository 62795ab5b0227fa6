// Ops that pick elements by their values.
#include "import/coreml/rules.h"

namespace sartor::coreml {
namespace {

Results extremes(Call &n) {
  // The results' types and count already imply these, and a sorted result is valid either way.
  for (const char *name : {"output_indices_dtype", "return_indices", "sort"}) n.ignore(name);
  Tensor x = n.input();
  int64_t axis = n.integer("axis", -1);
  Shape k = n.has("k") ? n.sizes("k") : Shape{1};
  expect_length("k", k, 1);
  return top_k(x, k[0] == -1 ? x.dim(axis) : k[0], axis, !n.flag("ascending"));
}

/// The best class, as its label where those are integers and else as its position.
Results classified(Call &n) {
  Tensor probabilities = n.input("probabilities");
  Held classes = n.held("classes");
  std::vector<std::string> labels = classes.texts;
  if (classes.stored)
    for (int64_t label : n.integers("classes")) labels.push_back(to_text(label));
  if (labels.empty()) fail("expected some classes, got none");
  Tensor rows = in_context(message(labels.size(), " classes"),
                           [&] { return reshape(probabilities, {-1, labels.size()}); });
  Tensor best = argmax(rows, 1);
  if (best.dim(0) == 1) best = reshape(best, {});
  if (classes.stored) best = take(classes.stored, best, 0);
  Results results(Tensors{best, probabilities});
  results.labels = {classes.texts, labels};
  return results;
}

/// [batch, boxes]: whether each box survives. A box competes by its best score, either with all
/// boxes or with the boxes of its best class.
Tensor survivors(Call &n, const Tensor &boxes, const Tensor &scores, const Tensor &best) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Tensor by_class = expand_dims(best, 1);
  if (n.flag("per_class_suppression"))
    by_class =
        where(one_hot(argmax(scores, 2), scores.dim(2), 1, DType::boolean), by_class, -infinity);
  std::array limits{scalar_like(best, n.real("iou_threshold")),
                    constant(n.graph, Array::scalar(n.integer("max_boxes"))),
                    scalar_like(best, n.real("score_threshold", -infinity))};
  Tensor rows = non_max_suppression(boxes, by_class, limits[0], limits[1], limits[2], true);
  Tensor places = take(rows, Array::from<int64_t>({0, 2}), 1);
  Tensor none = broadcast_to(constant(n.graph, Array::scalar(false)), best.shape());
  // The best box stays even where it is below the threshold.
  Tensor is_first = one_hot(argmax(best, 1), best.dim(1), 1, DType::boolean);
  return logical_or(scatter_nd(none, places, Array::scalar(true)), is_first);
}

/// The boxes, their scores, their indices and their number, padded to `max_boxes`.
Tensors suppressed(Call &n, const Tensor &boxes, const Tensor &scores) {
  if (scores.rank() != 3) fail("the scores must have rank 3, got ", scores.type());
  Tensor best = max(scores, 2);
  Tensor stays = survivors(n, boxes, scores, best);
  Dim most = n.integer("max_boxes");
  Tensor order = argsort(where(stays, best, -std::numeric_limits<double>::infinity()), 1, true);
  order = pad_ends(order, 0, {0, 0}, {0, most - best.dim(1)});
  Tensor count = minimum(sum(astype(stays, DType::int64), 1), most);
  Tensor limit = expand_dims(count, 1);
  Tensor is_used = less(iota(n.graph, most), limit);
  auto picked = [&](const Tensor &rows) {
    Tensor taken = take_along_axis(rows, expand_dims(order, 2), 1);
    return where(expand_dims(is_used, 2), taken, 0);
  };
  return {picked(boxes), picked(scores), where(is_used, order, -1), count};
}

Results best_boxes(Call &n) {
  Tensor boxes = n.input("boxes");
  return suppressed(n, boxes, n.input("scores"));
}

Results best_boxes_on_last_axis(Call &n) {
  auto swapped = [](const Tensor &x) { return transpose(x, {0, 2, 1}); };
  Tensor boxes = swapped(n.input("boxes"));
  Tensors found = suppressed(n, boxes, swapped(n.input("scores")));
  return Tensors{swapped(found[0]), swapped(found[1]), found[2]};
}

} // namespace

std::vector<Rule> selecting_rules() {
  return {
      {"argsort", 15,
       [](Call &n) -> Results {
         return argsort(n.input(), n.integer("axis", -1), !n.flag("ascending"));
       }},
      {"classify", 15, classified},
      {"non_maximum_suppression", 15, best_boxes},
      {"non_maximum_suppression", 17, best_boxes_on_last_axis},
      {"non_zero", 15, [](Call &n) -> Results { return stack(nonzero(n.input()), 1); }},
      {"topk", 15, extremes},
  };
}

} // namespace sartor::coreml
