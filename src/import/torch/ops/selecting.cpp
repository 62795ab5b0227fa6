// Ops that select or count elements. The sizes of most results depend on data.
#include "import/torch/rules.h"

#include "graph/spatial/interpolation.h"
#include "import/common/indexing.h"

namespace sartor::torch {
namespace {

/// [count, rank]
Tensor nonzero_rows(const Tensor &x) {
  Tensor rows = stack(nonzero(at_least_vector(x)), 1);
  return x.rank() == 0 ? slice(rows, {0}, {0}, {1}) : rows;
}
Results import_nonzero(Call &n) { return nonzero_rows(n.input()); }

Results import_nonzero_static(Call &n) {
  Tensor rows = nonzero_rows(n.input());
  return pad_ends(rows, n.size("fill_value", -1), {0, 0}, {n.size("size") - rows.dim(0), 0});
}

template <bool IsLower>
Results import_triangle_indices(Call &n) {
  Tensor yes = number_tensor(n.graph, Value::of_flag(1), DType::boolean);
  Tensor all = broadcast_to(yes, {n.size("row"), n.size("col")});
  return stack(nonzero(IsLower ? tril(all, n.size("offset", 0)) : triu(all, n.size("offset", 0))));
}

Results import_combinations(Call &n) {
  Tensor x = n.input();
  int64_t count = n.integer("r", 2), min_gap = n.flag("with_replacement") ? 0 : 1;
  constexpr int64_t max_count = 32;
  if (count < 0 || count > max_count) fail("r must be from 0 to ", max_count, ", got ", count);
  if (count == 0) return filled_as(x, {0});
  Tensor yes = number_tensor(n.graph, Value::of_flag(1), DType::boolean);
  Tensor ascends = broadcast_to(yes, Shape(count, x.dim(0)));
  for (int64_t axis = 1; axis < count; ++axis) {
    Tensor least = positions_along(ascends, axis - 1) + min_gap;
    ascends = logical_and(ascends, less_equal(least, positions_along(ascends, axis)));
  }
  return take(x, nonzero_rows(ascends), 0);
}

Results import_masked_select(Call &n) {
  Tensor x = n.input(), mask = n.converted("mask", DType::boolean);
  Shape shape = broadcast_shapes(x.shape(), mask.shape());
  mask = flatten(broadcast_to(mask, shape));
  return compress(mask, broadcast_to(x, shape));
}

/// The values, the inverse indices and the counts. PyTorch leaves empty those not asked for.
Results unique_results(Call &n, Tensors results) {
  n.ignore({"sorted", "return_inverse", "return_counts"});
  for (size_t i = 1; i < results.size(); ++i) {
    if (!n.needs(i)) {
      results[i] = {};
      continue;
    }
    const std::vector<SymInt> &sizes = n.result_meta(i).sizes;
    if (sizes.size() == 1 && sizes[0].expression.empty() && sizes[0].hint == 0)
      results[i] = filled_as(results[i], {0});
  }
  return results;
}

Results import_unique(Call &n) {
  Tensors found = unique_all(n.input(), n.has("dim") ? Axes(n.integer("dim")) : Axes());
  return unique_results(n, {found[0], found[2], found[3]});
}

Results import_unique_consecutive(Call &n) {
  Tensor x = n.has("dim") ? at_least_vector(n.input()) : flatten(n.input());
  int64_t axis = n.axis("dim", x.rank());
  Tensor index = iota(n.graph, x.dim(axis));
  Tensor differs = not_equal(x, take(x, maximum(index - 1, 0), axis));
  if (x.rank() > 1)
    differs = any(differs, joined(axis_range(0, axis), axis_range(axis + 1, x.rank())));
  Tensor is_first = logical_or(differs, equal(index, 0)), firsts = nonzero(is_first)[0];
  Tensor inverse = cumsum(astype(is_first, DType::int64), 0) - 1;
  Tensor counts = scatter(filled_as(index, firsts.shape()), inverse, 1, 0, "add");
  if (!n.has("dim")) inverse = reshape(inverse, n.input().shape());
  return unique_results(n, {take(x, firsts, axis), inverse, counts});
}

Results import_bincount(Call &n) {
  Tensor x = n.converted("self", DType::int64), weights = n.converted("weights", n.result_type());
  Dim bins = bind_sizes(maximum(max(x, 0, true) + 1, n.size("minlength", 0)))[0];
  if (!weights) weights = scalar_like(x, 1);
  Tensor zeros = filled_as(weights, {bins});
  return scatter(zeros, without_wrapping(x, bins), weights, 0, "add");
}

/// Without a range, it takes that of the data, widened if that is a single value.
Results import_histc(Call &n) {
  DType dtype = is_float(n.result_type()) ? working_type(n.result_type()) : DType::float64;
  Tensor x = flatten(n.converted("self", dtype));
  Dim bins = n.size("bins", 100);
  Tensor low = scalar_like(x, n.real("min", 0)), high = scalar_like(x, n.real("max", 0));
  if (n.real("min", 0) == n.real("max", 0)) {
    low = min(x);
    high = max(x);
    Tensor margin = astype(equal(low, high), dtype);
    low = low - margin;
    high = high + margin;
  }
  Tensor scaled = (x - low) * bins;
  Tensor bin = minimum(astype(scaled / (high - low), DType::int64), bins - 1);
  // What lies outside goes to an extra bin.
  bin = where(equal(x, clip(x, low, high)), bin, bins);
  return slice(scatter(filled_as(bin, {bins + 1}), bin, 1, 0, "add"), {0}, {bins});
}

Results import_nms(Call &n) {
  Tensor boxes = expand_dims(n.input("dets"), 0);
  Tensor scores = expand_dims(n.converted("scores", boxes.dtype()), {0, 1});
  return entry_along(non_max_suppression(boxes, scores, n.real("iou_threshold")), 1, 2);
}

} // namespace

std::vector<Rule> selecting_rules() {
  return {
      {"aten._unique", import_unique},
      {"aten._unique2", import_unique},
      {"aten.argwhere", import_nonzero},
      {"aten.bincount", import_bincount},
      {"aten.combinations", import_combinations},
      {"aten.histc", import_histc},
      {"aten.masked_select", import_masked_select},
      {"aten.nonzero", import_nonzero},
      {"aten.nonzero_numpy",
       [](Call &n) -> Results { return nonzero(at_least_vector(n.input())); }},
      {"aten.nonzero_static", import_nonzero_static},
      {"aten.tril_indices", import_triangle_indices<true>},
      {"aten.triu_indices", import_triangle_indices<false>},
      {"aten.unique_consecutive", import_unique_consecutive},
      {"aten.unique_dim", import_unique},
      {"aten.unique_dim_consecutive", import_unique_consecutive},
      {"aten.where.default",
       [](Call &n) -> Results { return nonzero(at_least_vector(n.input("condition"))); }},
      {"torchvision.nms", import_nms},
  };
}

} // namespace sartor::torch
