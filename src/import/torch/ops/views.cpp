// Views, and the ops that give a view where they can: reshapes, permutations, slices and casts.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

Results unchanged(Call &n) { return n.input(); }

/// For `to` and its like, whose result the scope converts.
Results import_to(Call &n) {
  n.ignore({"copy", "other"});
  return n.input();
}

Results import_detach(Call &n) {
  Tensor x = n.input();
  return is_float(x.dtype()) ? stop_gradient(x) : x;
}

Results import_reshape(Call &n) {
  return reshape(n.input(), n.sizes(n.has("shape") ? "shape" : "size"));
}
Results import_reshape_as(Call &n) { return reshape(n.input(), n.input("other").shape()); }

Results import_flatten(Call &n) {
  Tensor x = n.input();
  return flatten(x, n.integer("start_dim", 0), n.integer("end_dim", -1));
}

Results import_unflatten(Call &n) {
  Tensor x = n.input();
  int64_t axis = normalize_axis(n.integer("dim"), x.rank());
  Shape sizes = n.sizes("sizes");
  if (auto inferred = std::ranges::find(sizes, Dim(-1)); inferred != sizes.end()) {
    *inferred = 1;
    *inferred = x.dim(axis) / element_count(sizes);
  }
  return reshape(
      x, joined(sublist(x.shape(), 0, axis), sizes, sublist(x.shape(), axis + 1, x.rank())));
}

/// PyTorch keeps an axis whose size is not 1, and takes a symbolic size not to be.
Results import_squeeze(Call &n) {
  Tensor x = n.input();
  Ints axes = n.has("dim") ? n.integers("dim") : axis_range(0, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (x.dim(axis) != 1 || !(contains(axes, axis) || contains(axes, axis - x.rank())))
      shape.push_back(x.dim(axis));
  return reshape(x, shape);
}

Results import_expand(Call &n) {
  n.ignore({"implicit"});
  Tensor x = n.input();
  Shape shape = n.sizes("size");
  for (int64_t back = 1; back <= std::min(x.rank(), std::ssize(shape)); ++back)
    if (shape[shape.size() - back] == -1) shape[shape.size() - back] = x.dim(-back);
  return broadcast_to(x, shape);
}

Ints swapping(int64_t rank, int64_t a, int64_t b) {
  Ints order = axis_range(0, rank);
  if (rank > 0) std::swap(order[normalize_axis(a, rank)], order[normalize_axis(b, rank)]);
  return order;
}

Ints permute_order(Call &n) {
  Ints order = n.integers("dims");
  for (int64_t &axis : order) axis = normalize_axis(axis, n.input().rank());
  return order;
}
Ints transpose_order(Call &n) {
  return swapping(n.input().rank(), n.integer("dim0"), n.integer("dim1"));
}
Ints matrix_order(Call &n) { return swapping(n.input().rank(), -2, -1); }
Ints reversed_order(Call &n) {
  Ints order = axis_range(0, n.input().rank());
  std::ranges::reverse(order);
  return order;
}

template <Ints (*Order)(Call &)>
Rule permuting(std::string_view op) {
  return {
      op, [](Call &n) -> Results { return transpose(n.input(), Order(n)); }, Sharing::view,
      [](Call &n, const Tensor &part) { return transpose(part, inverse_permutation(Order(n))); }};
}

/// What a view shows of one axis.
struct AxisWindow {
  int64_t axis;
  Dim start, end;
  int64_t step = 1;
  bool drops_axis = false;
};

AxisWindow slice_window(Call &n) {
  return {n.axis("dim", n.input().rank()), n.size("start", 0), n.size("end", INT64_MAX),
          n.integer("step", 1)};
}

/// `length` entries from `start`, which counts from the end if it is negative.
AxisWindow checked_window(Call &n, const Dim &start, const Dim &length) {
  int64_t axis = n.axis("dim", n.input().rank());
  Dim size = n.input().dim(axis);
  Dim first =
      start +
      size *
          apply_to_numbers(n.graph, "lt", {Value::of_integer(start), Value::of_integer(0)}).integer;
  add_check(n.graph,
            {Relation::at_most, 0 - size, start, "expected an index of {} or more, got {}"});
  add_check(n.graph, {Relation::at_most, first + length, size,
                      "the end of the indices ({}) must be within the size ({})"});
  return {axis, first, first + length};
}

AxisWindow narrow_window(Call &n) { return checked_window(n, n.size("start"), n.size("length")); }

AxisWindow select_window(Call &n) {
  AxisWindow window = checked_window(n, n.size("index"), 1);
  window.drops_axis = true;
  return window;
}

template <AxisWindow (*Window)(Call &)>
Results read_window(Call &n) {
  AxisWindow window = Window(n);
  Tensor part = slice(n.input(), {window.start}, {window.end}, {window.axis}, {window.step});
  if (!window.drops_axis) return part;
  return reshape(part, joined(sublist(part.shape(), 0, window.axis),
                              sublist(part.shape(), window.axis + 1, part.rank())));
}

template <AxisWindow (*Window)(Call &)>
Tensor update_window(Call &n, const Tensor &part) {
  AxisWindow window = Window(n);
  return slice_update(n.input(), window.drops_axis ? expand_dims(part, window.axis) : part,
                      {window.start}, {window.end}, {window.axis}, {window.step});
}

template <AxisWindow (*Window)(Call &)>
Results scatter_into_window(Call &n) {
  return update_window<Window>(n, n.converted("src", n.result_type()));
}

template <AxisWindow (*Window)(Call &)>
Rule slicing(std::string_view op) {
  return {op, read_window<Window>, Sharing::view, update_window<Window>};
}

/// The graph fixes the number of parts. The last takes what is left.
Results split_by_size(Call &n, int64_t axis, const Dim &size) {
  Tensor x = n.input();
  Shape sizes(std::max<size_t>(n.result_count(), 1) - 1, size);
  sizes.push_back(x.dim(axis) - size * sizes.size());
  return split(x, 0, axis, sizes);
}

Results import_split(Call &n) {
  int64_t axis = n.axis("dim", n.input().rank());
  const char *name = n.has("split_sizes") ? "split_sizes" : "split_size";
  if (n.value(name).kind == Value::Kind::list) return split(n.input(), 0, axis, n.sizes(name));
  return split_by_size(n, axis, n.size(name));
}

Results import_chunk(Call &n) {
  int64_t axis = n.axis("dim", n.input().rank()), chunks = n.integer("chunks");
  return split_by_size(n, axis, (n.input().dim(axis) + chunks - 1) / chunks);
}

Results import_unbind(Call &n) {
  int64_t axis = n.axis("dim", n.input().rank());
  if (n.result_count() == 0) return {};
  Tensors parts = split(n.input(), 0, axis, Shape(n.result_count(), 1));
  for (Tensor &part : parts) part = squeeze(part, axis);
  return parts;
}

} // namespace

std::vector<Rule> view_rules() {
  return {
      {"aten._to_copy", unchanged},
      {"aten._unsafe_view", import_reshape, Sharing::reshape},
      {"aten.alias", unchanged, Sharing::reshape},
      {"aten.broadcast_to", import_expand, Sharing::view},
      {"aten.chunk", import_chunk, Sharing::view},
      {"aten.clone", unchanged},
      {"aten.contiguous", unchanged, Sharing::if_possible},
      {"aten.copy",
       [](Call &n) -> Results {
         return broadcast_to(n.converted("src", n.result_type()), n.input().shape());
       }},
      {"aten.detach", import_detach, Sharing::reshape},
      {"aten.expand", import_expand, Sharing::view},
      {"aten.expand_as",
       [](Call &n) -> Results { return broadcast_to(n.input(), n.input("other").shape()); },
       Sharing::view},
      {"aten.flatten", import_flatten, Sharing::if_possible},
      {"aten.lift_fresh", unchanged, Sharing::reshape},
      permuting<matrix_order>("aten.mT"),
      slicing<narrow_window>("aten.narrow"),
      permuting<reversed_order>("aten.numpy_T"),
      permuting<permute_order>("aten.permute"),
      {"aten.reshape", import_reshape, Sharing::if_possible},
      {"aten.reshape_as", import_reshape_as, Sharing::if_possible},
      slicing<select_window>("aten.select"),
      {"aten.select_scatter", scatter_into_window<select_window>},
      slicing<slice_window>("aten.slice"),
      {"aten.slice_scatter", scatter_into_window<slice_window>},
      {"aten.split", import_split, Sharing::view},
      {"aten.split_with_sizes", import_split, Sharing::view},
      {"aten.squeeze", import_squeeze, Sharing::reshape},
      permuting<reversed_order>("aten.t"),
      {"aten.to", import_to, Sharing::if_possible},
      permuting<transpose_order>("aten.transpose"),
      {"aten.type_as", import_to, Sharing::if_possible},
      {"aten.unbind", import_unbind, Sharing::view},
      {"aten.unflatten", import_unflatten, Sharing::reshape},
      {"aten.unsqueeze",
       [](Call &n) -> Results { return expand_dims(n.input(), n.integer("dim")); },
       Sharing::reshape},
      {"aten.view", import_reshape, Sharing::reshape},
      {"aten.view_as", import_reshape_as, Sharing::reshape},
  };
}

} // namespace sartor::torch
