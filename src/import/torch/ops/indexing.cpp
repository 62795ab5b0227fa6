// Gathers and scatters.
#include "import/torch/rules.h"

#include "import/common/indexing.h"

namespace sartor::torch {
namespace {

/// `take`, for the ops in which a negative index is an error.
Tensor take_strictly(const Tensor &x, const Tensor &indices, int64_t axis) {
  return take(x, without_wrapping(indices, x.dim(axis)), axis);
}

bool is_index_mask(const Tensor &index) {
  return index && (index.dtype() == DType::boolean || index.dtype() == DType::uint8);
}

/// NumPy's advanced indexing, reduced to one index along one axis.
class AdvancedIndex {
public:
  /// A null index takes its whole axis, and a mask covers as many axes as it has.
  AdvancedIndex(const Tensor &x, const Tensors &indices) : shape_(x.shape()), merged_(x.shape()) {
    Ints axes;
    Tensors picks;
    for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
      const Tensor &index = indices[axis];
      int64_t end = axis + (is_index_mask(index) ? index.rank() : 1);
      if (end > std::ssize(merged_)) fail("expected indices for ", x.type(), ", got too many");
      if (!index) continue;
      axes.push_back(axis);
      picks.push_back(index);
      if (!is_index_mask(index)) continue;
      Shape covered = sublist(merged_, axis, end);
      picks.back() = nonzero(flatten(ensure_shape(index, covered)))[0];
      merged_ = with_axes_replaced(merged_, axis, end, {element_count(covered)});
    }
    if (axes.empty()) fail("expected an index, got none");
    arrange(axes);
    index_ = picks[0];
    for (size_t i = 0; axes.size() > 1 && i < axes.size(); ++i) {
      // Gathering from an iota wraps each negative index and checks its bounds.
      Tensor checked = take(iota(graph_of(x), merged_[axes[i]]), picks[i], 0);
      index_ = i == 0 ? checked : index_ * merged_[axes[i]] + checked;
    }
    Shape moved = permute(merged_, order_);
    int64_t end = axis_ + std::ssize(axes);
    rows_ =
        reshape(transpose(reshape(x, merged_), order_),
                with_axes_replaced(moved, axis_, end, {element_count(sublist(moved, axis_, end))}));
  }

  Tensor read() const { return take(rows_, index_, axis_); }
  Tensor written(const Tensor &values, bool accumulates) const {
    Tensor rows = scatter(rows_, index_, values, axis_, accumulates ? "add" : "set");
    return reshape(transpose(reshape(rows, permute(merged_, order_)), inverse_permutation(order_)),
                   shape_);
  }

private:
  /// Indexed axes stay in place if they are neighbours, and otherwise come first.
  void arrange(const Ints &axes) {
    axis_ = axes.back() - axes.front() + 1 == std::ssize(axes) ? axes.front() : 0;
    for (int64_t axis = 0; axis < std::ssize(merged_); ++axis)
      if (!contains(axes, axis)) order_.push_back(axis);
    order_.insert(order_.begin() + axis_, axes.begin(), axes.end());
  }

  /// The shape of the data, and that with the axes of each mask merged.
  Shape shape_, merged_;
  Ints order_;
  int64_t axis_ = 0;
  Tensor rows_, index_;
};

Results import_index(Call &n) { return AdvancedIndex(n.input(), n.inputs("indices")).read(); }

/// `x[..., mask] = values` as a `where`. Null unless all masked places get the same values.
Tensor put_under_mask(const Tensor &x, const Tensors &indices, Tensor values, bool accumulates) {
  auto is_given = [](const Tensor &index) { return static_cast<bool>(index); };
  auto mask = std::ranges::find_if(indices, is_index_mask);
  if (mask == indices.end() || std::ranges::count_if(indices, is_given) != 1) return {};
  int64_t first = mask - indices.begin(), end = first + mask->rank();
  int64_t rank = x.rank() - mask->rank() + 1;
  if (end > x.rank() || values.rank() > rank || (accumulates && x.dtype() == DType::boolean))
    return {};
  Shape shape = joined(Shape(rank - values.rank(), 1), values.shape());
  if (shape[first] != 1) return {};
  values = reshape(values, with_axes_replaced(shape, first, first + 1, Shape(mask->rank(), 1)));
  Shape covered = sublist(x.shape(), first, end);
  Tensor flags = reshape(with_dtype(ensure_shape(*mask, covered), DType::boolean),
                         joined(covered, Shape(x.rank() - end, 1)));
  return where(flags, accumulates ? x + values : values, x);
}

Results import_index_put(Call &n) {
  n.ignore({"unsafe"});
  Tensor x = n.input(), values = n.converted("values", x.dtype());
  Tensors indices = n.inputs("indices");
  bool accumulates = n.flag("accumulate");
  if (Tensor y = put_under_mask(x, indices, values, accumulates)) return y;
  return AdvancedIndex(x, indices).written(values, accumulates);
}

/// For the `_unsafe_masked_index` ops, in which an index may be anything where the mask is false.
AdvancedIndex clamped_index(Call &n) {
  Tensor x = n.input();
  Tensors indices = n.inputs("indices");
  for (int64_t axis = 0; axis < std::ssize(indices); ++axis)
    if (indices[axis]) indices[axis] = clip(indices[axis], 0 - x.dim(axis), x.dim(axis) - 1);
  return {x, indices};
}

Results import_masked_index(Call &n) {
  Tensor fill = n.converted("fill", n.result_type()), mask = n.input("mask");
  if (element_count(n.input().shape()) != 0) return where(mask, clamped_index(n).read(), fill);
  n.ignore({"indices"});
  return broadcast_to(fill, n.declared_shape());
}

Results import_masked_index_put(Call &n) {
  Tensor values = n.converted("values", n.result_type());
  values = where(n.input("mask"), values, scalar_like(values, 0));
  if (element_count(n.input().shape()) != 0) return clamped_index(n).written(values, true);
  n.ignore({"indices"});
  return n.input();
}

/// Rows of an embedding table. `scale_grad_by_freq` changes only their gradient.
Tensor embedded_rows(Call &n, const Tensor &indices) {
  n.ignore({"sparse"});
  Tensor table = n.input("weight"), rows = take_strictly(table, indices, 0);
  if (!n.flag("scale_grad_by_freq")) return rows;
  Tensor uses = take(scatter(filled_as(indices, {table.dim(0)}), indices, 1, 0, "add"), indices, 0);
  Tensor shares = astype(expand_dims(uses, -1), rows.dtype()), fixed = stop_gradient(rows);
  return fixed + (rows - fixed) / shares;
}

/// The row `padding_idx` gets no gradient.
Results import_embedding(Call &n) {
  Tensor indices = n.input("indices"), rows = embedded_rows(n, indices);
  Dim padding = n.size("padding_idx", -1);
  if (padding == -1 || !is_float(rows.dtype())) return rows;
  Tensor is_padding = expand_dims(equal(indices, padding), -1);
  return where(is_padding, stop_gradient(rows), rows);
}

/// Shrinks the rows that the indices pick to a norm of `max_norm` at most.
Results import_embedding_renorm(Call &n) {
  Tensor table = n.input(), indices = n.input("indices"), rows = take(table, indices, 0);
  double max_norm = n.real("max_norm");
  Tensor norms = vector_norm(rows, -1, true, n.real("norm_type"));
  Tensor shrunk = rows * (max_norm / (norms + 1e-7));
  return scatter(table, indices, where(greater(norms, max_norm), shrunk, rows), 0);
}

/// The results are the bags, each index's bag, each bag's size, and where each maximum came from.
Results import_embedding_bag(Call &n) {
  enum Mode : uint8_t { summed, averaged, largest };
  Tensor table = n.input("weight"), indices = n.converted("indices", DType::int64);
  Tensor offsets = n.converted("offsets", DType::int64);
  int64_t mode = n.integer("mode", summed), padding = n.integer("padding_idx", -1);
  Dim bags = offsets.dim(0) - (n.flag("include_last_offset") ? 1 : 0);
  Tensor owners = bounds_passed(offsets, indices.dim(0)) - 1, places = owners;
  // Padding goes to an extra bag.
  if (padding >= 0 || (n.overload() == "padding_idx" && n.has("padding_idx")))
    places = where(equal(indices, padding < 0 ? table.dim(0) + padding : padding), bags, owners);
  auto gathered = [&](const Tensor &entries, double start, const std::string &reduction) {
    Shape shape = with_axes_replaced(entries.shape(), 0, 1, {bags + 1});
    return slice(scatter(filled_as(entries, shape, start), places, entries, 0, reduction), {0},
                 {bags});
  };
  Tensor rows = with_dtype(embedded_rows(n, indices), working_type(table.dtype()));
  if (Tensor weights = n.converted("per_sample_weights", rows.dtype()))
    rows = rows * expand_dims(weights, 1);
  Tensor counts = gathered(filled_as(indices, indices.shape(), 1), 0, "add");
  Tensor column = expand_dims(counts, 1);
  Tensor y = gathered(rows, mode == largest ? -INFINITY : 0, mode == largest ? "max" : "add");
  Tensors results{y, owners, counts, counts};
  if (mode == averaged) results[0] = y / astype(maximum(column, 1), y.dtype());
  if (mode == largest) results[0] = where(equal(column, 0), 0, y);
  if (mode == largest && n.needs(3)) {
    Tensor is_best = equal(rows, take(pad_ends(y, 0, {0, 0}, {1, 0}), places, 0));
    Tensor turns = where(is_best, positions_along(rows, 0), indices.dim(0));
    Tensor first = minimum(gathered(turns, unbounded_size, "min"), indices.dim(0));
    results[3] = take(pad_ends(indices, 0, {0}, {1}), first, 0);
  }
  // PyTorch leaves empty, or unset, the results that its backward pass will not read.
  for (size_t i = 1; i < results.size(); ++i)
    if (!n.needs(i))
      results[i] = {};
    else if (Shape shape = n.declared_shape(i); shape != results[i].shape())
      results[i] =
          shape == Shape{bags + 1} ? pad_ends(counts, 0, {0}, {1}) : filled_as(counts, shape);
  return results;
}

Results import_gather(Call &n) {
  n.ignore({"sparse_grad"});
  Tensor x = at_least_vector(n.input()), index = n.input("index");
  int64_t axis = n.axis("dim", x.rank());
  if (element_count(index.shape()) == 0) return filled_as(x, index.shape());
  Tensor picks = without_wrapping(at_least_vector(index), x.dim(axis));
  return reshape(take_from_corner(x, picks, axis), index.shape());
}

Results import_take_along_dim(Call &n) {
  Tensor x = n.input(), indices = n.input("indices");
  if (n.has("dim")) return take_along_axis(x, indices, n.integer("dim"));
  x = flatten(x);
  return take(x, flatten(indices), 0);
}

Results import_index_select(Call &n) {
  Tensor x = at_least_vector(n.input());
  Tensor y = take_strictly(x, at_least_vector(n.input("index")), n.axis("dim", x.rank()));
  return n.input().rank() == 0 ? reshape(y, {}) : y;
}

Results import_one_hot(Call &n) {
  Tensor x = n.input();
  Dim depth = n.size("num_classes", -1);
  if (depth == -1) depth = bind_sizes(reshape(max(x) + 1, {1}))[0];
  return one_hot(take_strictly(iota(n.graph, depth), x, 0), depth, -1, n.result_type());
}

/// Scatters updates into a tensor with one of Sartor's reductions, at places that it knows.
using Scatterer = std::function<Tensor(const Tensor &, const Tensor &, const std::string &)>;

/// Applies the arguments `reduce`, which defaults to `fallback`, and `include_self`.
Tensor scatter_reduced(Call &n, const Tensor &updates, const std::string &fallback,
                       const Scatterer &into) {
  static const std::map<std::string, std::string> reductions{
      {"set", "set"},       {"add", "add"},           {"sum", "add"},  {"mean", "add"},
      {"prod", "multiply"}, {"multiply", "multiply"}, {"amax", "max"}, {"amin", "min"}};
  std::string name = n.text("reduce", fallback);
  if (!reductions.contains(name)) fail("expected a known reduction, got ", quote(name));
  const std::string &reduction = reductions.at(name);
  Tensor x = at_least_vector(n.input());
  auto cleared = [&](const Tensor &data) {
    if (n.flag("include_self", true)) return data;
    if (reduction == "max" || reduction == "min") return into(data, updates, "set");
    return into(data, scalar_like(data, reduction == "add" ? 0 : 1), "set");
  };
  Tensor y = into(cleared(x), updates, reduction);
  if (name == "mean") {
    Tensor one = number_tensor(n.graph, Value::of_integer(1), DType::int64);
    Tensor counts = astype(into(cleared(broadcast_to(one, x.shape())), one, "add"), y.dtype());
    y = is_float(y.dtype()) ? y / counts : floor_divide(y, counts);
  }
  return reshape(y, n.input().shape());
}

Results scatter_elements(Call &n, const std::string &reduction) {
  Tensor x = at_least_vector(n.input()), index = at_least_vector(n.input("index"));
  int64_t axis = n.axis("dim", x.rank());
  Tensor updates = n.converted(n.has("src") ? "src" : "value", x.dtype());
  if (element_count(index.shape()) == 0) {
    n.ignore({"reduce", "include_self"});
    return n.input();
  }
  if (updates.rank() > 0)
    updates = conform_to(slice(updates, Shape(updates.rank(), 0), index.shape()), index.shape());
  index = without_wrapping(index, x.dim(axis));
  return scatter_reduced(n, updates, reduction, [&](auto &data, auto &values, auto &kind) {
    return scatter_into_corner(data, index, values, axis, kind);
  });
}

/// `index_add`, `index_copy` and `index_reduce`.
Results scatter_entries(Call &n, const std::string &reduction) {
  Tensor x = at_least_vector(n.input()), updates = n.converted("source", x.dtype());
  int64_t axis = n.axis("dim", x.rank());
  if (Tensor alpha = n.converted("alpha", x.dtype()))
    updates = x.dtype() == DType::boolean ? logical_and(updates, alpha) : updates * alpha;
  Tensor index = without_wrapping(at_least_vector(n.input("index")), x.dim(axis));
  return scatter_reduced(n, updates, reduction, [&](auto &data, auto &values, auto &kind) {
    return scatter(data, index, values, axis, kind);
  });
}

Results import_index_fill(Call &n) {
  Tensor x = at_least_vector(n.input()), value = n.converted("value", x.dtype());
  return reshape(scatter(x, n.input("index"), value, n.axis("dim", x.rank())), n.input().shape());
}

Results import_put(Call &n) {
  Tensor x = flatten(n.input()), index = flatten(n.input("index"));
  Tensor y = scatter(x, index, flatten(n.input("source")), 0, n.flag("accumulate") ? "add" : "set");
  return reshape(y, n.input().shape());
}

Results import_masked_scatter(Call &n) {
  Tensor x = n.input(), mask = n.converted("mask", DType::boolean);
  mask = broadcast_to(mask, broadcast_shapes(x.shape(), mask.shape()));
  // Unmasked elements read an added first entry, which even an empty source then has.
  Tensor source = pad_ends(flatten(n.input("source")), scalar_like(x, 0), {1}, {0});
  Tensor turns = reshape(cumsum(astype(flatten(mask), DType::int64), 0), mask.shape());
  return where(mask, take(source, where(mask, turns, 0), 0), x);
}

} // namespace

std::vector<Rule> indexing_rules() {
  return {
      {"aten._embedding_bag", import_embedding_bag},
      {"aten._embedding_bag_forward_only", import_embedding_bag},
      {"aten._index_put_impl", import_index_put},
      {"aten._unsafe_index", import_index},
      {"aten._unsafe_index_put", import_index_put},
      {"aten._unsafe_masked_index", import_masked_index},
      {"aten._unsafe_masked_index_put_accumulate", import_masked_index_put},
      {"aten.embedding", import_embedding},
      {"aten.embedding_bag", import_embedding_bag},
      {"aten.embedding_renorm", import_embedding_renorm},
      {"aten.gather", import_gather},
      {"aten.index", import_index},
      {"aten.index_add", [](Call &n) { return scatter_entries(n, "add"); }},
      {"aten.index_copy", [](Call &n) { return scatter_entries(n, "set"); }},
      {"aten.index_fill", import_index_fill},
      {"aten.index_put", import_index_put},
      {"aten.index_reduce", [](Call &n) { return scatter_entries(n, ""); }},
      {"aten.index_select", import_index_select},
      {"aten.masked_scatter", import_masked_scatter},
      {"aten.one_hot", import_one_hot},
      {"aten.put", import_put},
      {"aten.scatter", [](Call &n) { return scatter_elements(n, "set"); }},
      {"aten.scatter_add", [](Call &n) { return scatter_elements(n, "add"); }},
      {"aten.scatter_reduce", [](Call &n) { return scatter_elements(n, ""); }},
      {"aten.take",
       [](Call &n) -> Results { return take(flatten(n.input()), n.input("index"), 0); }},
      {"aten.take_along_dim", import_take_along_dim},
  };
}

} // namespace sartor::torch
