// Views that show a part of a tensor: slices, splits, diagonals, windows and arbitrary strides.
#include "import/torch/rules.h"

#include "import/common/indexing.h"
#include "support/integer.h"

namespace sartor::torch {
namespace {

/// What a view shows of one axis.
struct AxisWindow {
  int64_t axis;
  Dim start, end, step = 1;
  bool drops_axis = false;
};

AxisWindow slice_window(Call &n) {
  return {n.axis("dim", n.input().rank()), n.size("start", 0), n.size("end", INT64_MAX),
          n.size("step", 1)};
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

AxisWindow narrow_window(Call &n) {
  bool is_tensor = n.value("start").kind == Value::Kind::tensor;
  Dim start = is_tensor ? number_in(n.input("start")).integer : n.size("start");
  return checked_window(n, start, n.size("length"));
}

AxisWindow select_window(Call &n) {
  AxisWindow window = checked_window(n, n.size("index"), 1);
  window.drops_axis = true;
  return window;
}

/// For a symbolic step, which `slice` does not take.
Tensor window_indices(Call &n, const AxisWindow &window) {
  Tensor all = slice(iota(n.graph, n.input().dim(window.axis)), {window.start}, {window.end});
  return take(all, iota(n.graph, ceil_divide(all.dim(0), window.step)) * window.step, 0);
}

template <AxisWindow (*Window)(Call &)>
Results read_window(Call &n) {
  AxisWindow window = Window(n);
  if (!window.step.is_constant()) return take(n.input(), window_indices(n, window), window.axis);
  Tensor part =
      slice(n.input(), {window.start}, {window.end}, {window.axis}, {window.step.value()});
  if (!window.drops_axis) return part;
  return reshape(part, with_axes_replaced(part.shape(), window.axis, window.axis + 1, {}));
}

template <AxisWindow (*Window)(Call &)>
Tensor update_window(Call &n, const Tensor &part) {
  AxisWindow window = Window(n);
  if (!window.step.is_constant())
    return scatter(n.input(), window_indices(n, window), part, window.axis);
  return slice_update(n.input(), window.drops_axis ? expand_dims(part, window.axis) : part,
                      {window.start}, {window.end}, {window.axis}, {window.step.value()});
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

/// NumPy's `array_split`: into parts that differ by one entry at most, or at given indices.
Results split_like_numpy(Call &n, int64_t axis) {
  Tensor x = n.input();
  auto count = static_cast<int64_t>(n.result_count());
  Shape cuts = n.sizes("indices");
  constexpr Call::Name either = "tensor_indices_or_sections";
  if (n.has(either) && n.input(either).rank() > 0)
    cuts = bind_sizes(conform_to(n.input(either), {count - 1}), true);
  n.ignore({"sections"});
  for (int64_t i = std::ssize(cuts) + 1; i < count; ++i)
    cuts.push_back(x.dim(axis) / count * i + Dim::min(x.dim(axis) % count, i));
  cuts = joined(Shape{0}, cuts, Shape{unbounded_size});
  Tensors parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(slice(x, {cuts[i]}, {cuts[i + 1]}, {axis}));
  return parts;
}

/// A diagonal of the matrices on two axes of a tensor.
class Diagonal {
public:
  Diagonal(const Tensor &x, int64_t offset, int64_t row_axis, int64_t column_axis) {
    Ints pair{normalize_axis(row_axis, x.rank()), normalize_axis(column_axis, x.rank())};
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      if (!contains(pair, axis)) order_.push_back(axis);
    order_ = joined(order_, pair);
    matrices_ = transpose(x, order_);
    Dim top = Dim::max(0 - Dim(offset), 0), left = Dim::max(offset, 0), width = matrices_.dim(-1);
    Dim length = Dim::max(Dim::min(matrices_.dim(-2) - top, width - left), 0);
    positions_ = iota(graph_of(x), length) * (width + 1) + (top * width + left);
  }

  /// It lies along the last axis.
  Tensor read() const { return take(flatten(matrices_, -2, -1), positions_, -1); }
  Tensor replaced(const Tensor &part) const {
    Tensor flat = scatter(flatten(matrices_, -2, -1), positions_, part, -1);
    return transpose(reshape(flat, matrices_.shape()), inverse_permutation(order_));
  }

private:
  Ints order_;
  Tensor matrices_, positions_;
};

Diagonal diagonal_of(Call &n) {
  if (n.has("A"))
    return {n.input("A"), n.integer("offset", 0), n.integer("dim1", -2), n.integer("dim2", -1)};
  return {n.input(), n.integer("offset", 0), n.integer("dim1", 0), n.integer("dim2", 1)};
}
Results read_diagonal(Call &n) { return diagonal_of(n).read(); }
Tensor update_diagonal(Call &n, const Tensor &part) { return diagonal_of(n).replaced(part); }

/// Matrices of zeros, with the last axis of `x` on a diagonal.
Tensor on_diagonal(const Tensor &x, int64_t offset, int64_t row_axis = -2,
                   int64_t column_axis = -1) {
  Dim side = x.dim(-1) + Dim::max(offset, 0 - Dim(offset));
  Shape shape = sublist(x.shape(), 0, x.rank() - 1);
  for (int64_t axis : resolve_axes({row_axis, column_axis}, x.rank() + 1))
    shape.insert(shape.begin() + axis, side);
  return Diagonal(filled_as(x, shape), offset, row_axis, column_axis).replaced(x);
}

Results import_diag(Call &n) {
  Tensor x = n.input();
  int64_t offset = n.integer("diagonal", 0);
  return x.rank() == 1 ? on_diagonal(x, offset) : Diagonal(x, offset, 0, 1).read();
}

Results import_fill_diagonal(Call &n) {
  Tensor x = n.input(), value = n.converted("fill_value", x.dtype());
  Tensor row = positions_along(x, 0);
  // In a tall matrix, the diagonal starts again after a row's gap.
  if (n.flag("wrap") && x.rank() == 2) row = remainder(row, x.dim(1) + 1);
  Tensor is_on = equal(row, positions_along(x, 1));
  for (int64_t axis = 2; axis < x.rank(); ++axis)
    is_on = logical_and(is_on, equal(row, positions_along(x, axis)));
  return where(is_on, value, x);
}

Results import_unfold(Call &n) {
  Tensor x = at_least_vector(n.input());
  int64_t axis = n.axis("dimension", x.rank());
  Dim size = n.size("size"), step = n.size("step"), count = (x.dim(axis) - size) / step + 1;
  add_check(n.graph,
            {Relation::at_most, size, x.dim(axis), "a window ({}) must fit the axis ({})"});
  Tensor windows;
  if (size == step) {
    windows = reshape(slice(x, {0}, {count * size}, {axis}),
                      with_axes_replaced(x.shape(), axis, axis + 1, {count, size}));
  } else {
    Tensor starts = expand_dims(iota(n.graph, count) * step, 1);
    windows = take(x, starts + iota(n.graph, size), axis);
  }
  if (n.input().rank() == 0) return slice(x, {0}, {size});
  return transpose(
      windows, joined(axis_range(0, axis + 1), axis_range(axis + 2, x.rank() + 1), Ints{axis + 1}));
}

/// The order of the axes in memory, if these strides visit each of its first elements just once.
std::optional<Ints> dense_order(const Shape &shape, const Shape &strides) {
  Ints order;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    if (shape[axis] == 1) order.push_back(axis);
  for (Dim expected = 1; order.size() < shape.size(); expected = expected * shape[order[0]]) {
    Ints axes = axis_range(0, std::ssize(shape));
    auto next = std::ranges::find_if(
        axes, [&](int64_t axis) { return strides[axis] == expected && !contains(order, axis); });
    if (next == axes.end()) return std::nullopt;
    order.insert(order.begin(), *next);
  }
  return order;
}

Tensor strided_positions(const Graph &graph, const Shape &shape, const Shape &strides,
                         const Dim &offset) {
  Tensor positions =
      broadcast_to(number_tensor(graph, Value::of_integer(offset), DType::int64), shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    positions = positions + positions_along(positions, axis) * strides[axis];
  return positions;
}

Dim traced_constant(const SymInt &size) {
  if (!size.expression.empty() || !size.hint)
    fail("expected a tensor with no gaps, or with constant strides and offset, got ",
         size.expression);
  return *size.hint;
}

/// `as_strided`, which addresses the memory of its input as that was traced. An address outside
/// the input fails, even if it lies in the tensor that the input is a view of.
class StridedView {
public:
  explicit StridedView(Call &n)
      : x_(n.input()), meta_(&n.first_meta()), shape_(n.sizes("size")), strides_(n.sizes("stride")),
        order_(meta_->is_contiguous() ? axis_range(0, x_.rank()) : meta_->memory_order()) {
    expect_length("stride", strides_, std::ssize(shape_));
    if (n.has("storage_offset"))
      offset_ = n.size("storage_offset") - traced_constant(meta_->offset);
    add_check(n.graph, {Relation::at_most, 0, offset_,
                        "expected a view that starts {} or more elements into its input, got {}"});
  }

  Tensor read() const {
    Tensor memory = flatten(transpose(x_, order_));
    std::optional<Ints> order = has_gaps() ? std::nullopt : dense_order(shape_, strides_);
    if (!order) return take(memory, positions(), 0);
    Dim end = offset_ + element_count(shape_);
    add_check(graph_of(x_), {Relation::at_most, end, memory.dim(0),
                             "the view's end ({}) must be within its input's elements ({})"});
    Tensor part = slice(memory, {offset_}, {end});
    return transpose(reshape(part, permute(shape_, *order)), inverse_permutation(*order));
  }

  Tensor replaced(const Tensor &part) const {
    Tensor memory = flatten(transpose(x_, order_));
    memory = scatter(memory, positions(), part, 0);
    return transpose(reshape(memory, permute(x_.shape(), order_)), inverse_permutation(order_));
  }

private:
  bool has_gaps() const {
    return !TensorMeta{{}, permute(meta_->sizes, order_), permute(meta_->strides, order_), {}}
                .is_contiguous();
  }

  /// Where the view's elements are among those of the input, taken in their order in memory.
  Tensor positions() const {
    Graph graph = graph_of(x_);
    Dim count = element_count(x_.shape());
    Tensor addresses = strided_positions(graph, shape_, strides_, offset_);
    if (!has_gaps()) return without_wrapping(addresses, count);
    Shape own_shape = permute(x_.shape(), order_), own_strides;
    Dim extent = 1;
    for (int64_t axis : order_) {
      own_strides.push_back(traced_constant(meta_->strides[axis]));
      extent = extent + Dim::max(x_.dim(axis) - 1, 0) * own_strides.back();
    }
    Tensor own = flatten(strided_positions(graph, own_shape, own_strides, 0));
    Tensor gaps = filled_as(own, {extent}) + count;
    Tensor table = scatter(gaps, own, iota(graph, count), 0);
    return take(table, without_wrapping(addresses, extent), 0);
  }

  Tensor x_;
  const TensorMeta *meta_;
  Shape shape_, strides_;
  Ints order_;
  Dim offset_ = 0;
};

/// Keeps the first elements in memory. PyTorch leaves any new ones unset.
Results import_resize(Call &n) {
  Tensor x = n.input();
  Shape shape = n.has("the_template") ? n.input("the_template").shape() : n.sizes("size");
  if (shape == x.shape()) return x;
  if (!n.first_meta().is_contiguous() || !n.result_meta().is_contiguous())
    fail("expected a contiguous tensor and result, got other strides");
  Dim added = element_count(shape) - element_count(x.shape());
  return reshape(pad_ends(flatten(x), scalar_like(x, 0), {0}, {added}), shape);
}

Tensor update_resized(Call &n, const Tensor &part) {
  Tensor x = flatten(n.input());
  Dim shared = Dim::min(x.dim(0), element_count(part.shape()));
  return reshape(slice_update(x, slice(flatten(part), {0}, {shared}), {0}, {shared}),
                 n.input().shape());
}

} // namespace

std::vector<Rule> slicing_rules() {
  return {
      {"aten.as_strided", [](Call &n) -> Results { return StridedView(n).read(); }, Sharing::view,
       [](Call &n, const Tensor &part) { return StridedView(n).replaced(part); }},
      {"aten.as_strided_scatter",
       [](Call &n) -> Results {
         return StridedView(n).replaced(n.converted("src", n.result_type()));
       }},
      {"aten.chunk", import_chunk, Sharing::view},
      {"aten.diag", import_diag},
      {"aten.diag_embed",
       [](Call &n) -> Results {
         return on_diagonal(n.input(), n.integer("offset", 0), n.integer("dim1", -2),
                            n.integer("dim2", -1));
       }},
      {"aten.diagflat",
       [](Call &n) -> Results { return on_diagonal(flatten(n.input()), n.integer("offset", 0)); }},
      {"aten.diagonal", read_diagonal, Sharing::view, update_diagonal},
      {"aten.diagonal_scatter",
       [](Call &n) -> Results { return update_diagonal(n, n.converted("src", n.result_type())); }},
      {"aten.dsplit", [](Call &n) { return split_like_numpy(n, 2); }, Sharing::view},
      {"aten.fill_diagonal", import_fill_diagonal},
      {"aten.hsplit", [](Call &n) { return split_like_numpy(n, n.input().rank() > 1 ? 1 : 0); },
       Sharing::view},
      {"aten.linalg_diagonal", read_diagonal, Sharing::view, update_diagonal},
      slicing<narrow_window>("aten.narrow"),
      {"aten.resize", import_resize},
      {"aten.resize_", import_resize, Sharing::view, update_resized},
      {"aten.resize_as", import_resize},
      {"aten.resize_as_", import_resize, Sharing::view, update_resized},
      slicing<select_window>("aten.select"),
      {"aten.select_scatter", scatter_into_window<select_window>},
      slicing<slice_window>("aten.slice"),
      {"aten.slice_scatter", scatter_into_window<slice_window>},
      {"aten.split", import_split, Sharing::view},
      {"aten.split_with_sizes", import_split, Sharing::view},
      {"aten.tensor_split",
       [](Call &n) { return split_like_numpy(n, n.axis("dim", n.input().rank())); }, Sharing::view},
      {"aten.unbind", import_unbind, Sharing::view},
      {"aten.unfold", import_unfold, Sharing::view},
      {"aten.unsafe_chunk", import_chunk, Sharing::view},
      {"aten.unsafe_split", import_split, Sharing::view},
      {"aten.unsafe_split_with_sizes", import_split, Sharing::view},
      {"aten.vsplit", [](Call &n) { return split_like_numpy(n, 0); }, Sharing::view},
  };
}

} // namespace sartor::torch
