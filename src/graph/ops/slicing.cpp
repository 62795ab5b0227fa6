#include "graph/rules.h"

#include <bit>

namespace sartor::ops {
namespace {

/// A strided slice as a plain slice, followed by the insertion and removal of axes.
struct PlainSlice {
  Slice slice;
  /// For each axis of the result, the axis of the slice, or -1 for a new one.
  Ints sources;
};

bool has_bit(int64_t mask, int64_t item) { return (mask >> item & 1) != 0; }
int64_t bit_count(int64_t mask) { return std::popcount(static_cast<uint64_t>(mask)); }

/// How many axes the items leave to the ellipsis.
int64_t unnamed_axes(const StridedSlice &op) {
  constexpr int64_t max_items = 63;
  int64_t items = std::ssize(op.starts);
  if (items > max_items) fail("expected ", max_items, " items at most, got ", items);
  expect_length("ends", op.ends, items);
  if (!op.steps.empty()) expect_length("steps", op.steps, items);
  for (int64_t mask :
       {op.start_mask, op.end_mask, op.squeeze_mask, op.new_axis_mask, op.ellipsis_mask})
    if (mask >> items != 0) fail("a mask must have ", items, " bits at most, got ", mask);
  if (bit_count(op.ellipsis_mask) > 1)
    fail("expected one ellipsis at most, got ", bit_count(op.ellipsis_mask));
  int64_t unnamed = op.new_axis_mask | op.ellipsis_mask;
  if (int64_t both = (op.squeeze_mask & unnamed) | (op.new_axis_mask & op.ellipsis_mask))
    fail("an item must be of one kind, got several for item ",
         std::countr_zero(static_cast<uint64_t>(both)));
  int64_t named = items - bit_count(unnamed);
  if (named > op.x.rank())
    fail("expected ", op.x.rank(), " indices at most for ", op.x.type(), ", got ", named);
  return op.x.rank() - named;
}

void add_range(Slice &slice, const Dim &start, const Dim &end, int64_t step) {
  slice.starts.push_back(start);
  slice.ends.push_back(end);
  slice.steps.push_back(step);
}

void add_index(Slice &slice, const Dim &index) {
  int64_t axis = std::ssize(slice.starts);
  const Dim &size = slice.x.dim(axis);
  require({Relation::at_most, index, size - 1,
           message("the index for axis ", axis, " ({}) must be {} at most")});
  require({Relation::at_most, 0 - size, index,
           message("the index for axis ", axis, " must be {} or more, got {}")});
  Dim position = index + Dim::min(Dim::max(0 - index, 0), 1) * size;
  add_range(slice, position, position + 1, 1);
}

PlainSlice as_plain(const StridedSlice &op) {
  int64_t unnamed = unnamed_axes(op);
  PlainSlice plain{{op.x, {}, {}, {}, {}}, {}};
  auto keep = [&](const Dim &start, const Dim &end, int64_t step) {
    plain.sources.push_back(std::ssize(plain.slice.starts));
    add_range(plain.slice, start, end, step);
  };
  auto keep_unnamed = [&] {
    for (; unnamed > 0; --unnamed) keep(0, unbounded_size, 1);
  };
  for (int64_t i = 0; i < std::ssize(op.starts); ++i) {
    int64_t step = op.steps.empty() ? 1 : op.steps[i];
    int64_t far = step > 0 ? unbounded_size : -unbounded_size;
    if (has_bit(op.ellipsis_mask, i))
      keep_unnamed();
    else if (has_bit(op.new_axis_mask, i))
      plain.sources.push_back(-1);
    else if (has_bit(op.squeeze_mask, i))
      add_index(plain.slice, op.starts[i]);
    else
      keep(has_bit(op.start_mask, i) ? -far : op.starts[i],
           has_bit(op.end_mask, i) ? far : op.ends[i], step);
  }
  keep_unnamed();
  return plain;
}

/// The bounds that `slice` works out from Python's rules.
SliceView window_of(const Slice &slice) { return match<SliceView>(slice.decompose()).value(); }

/// `x` with its entries along an axis `step` apart, and zeros after each.
Tensor spread(const Tensor &x, int64_t axis, const Dim &step) {
  Shape shape = x.shape();
  shape[axis] = shape[axis] * step;
  Shape after(x.rank() + 1, 0);
  after[axis + 1] = step - 1;
  return reshape(pad_constant(expand_dims(x, axis + 1), 0, Shape(x.rank() + 1, 0), after), shape);
}

bool is_whole_axis(const SliceView &window, int64_t axis) {
  return window.sizes[axis] == window.x.dim(axis) && window.steps[axis] == 1;
}

/// The lowest position that a window picks along an axis, and the step from there to the next.
std::pair<Dim, Dim> ascending(const SliceView &window, int64_t axis) {
  // A step past the axis picks one entry, and must not cost memory for the gap.
  Dim step = Dim::min(std::abs(window.steps[axis]), Dim::max(window.x.dim(axis), 1));
  if (window.steps[axis] > 0) return {window.starts[axis], step};
  return {Dim::max(window.starts[axis] - Dim::max(window.sizes[axis] - 1, 0) * step, 0), step};
}

/// `window.x`, with the elements that the window selects replaced by `part`.
Tensor with_window(const SliceView &window, const Tensor &part) {
  const Tensor &x = window.x;
  Tensor is_updated = constant(graph_of(x), Array::scalar(true));
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (is_whole_axis(window, i)) continue;
    auto [first, step] = ascending(window, i);
    Tensor offset = positions_along(x, i) - first;
    is_updated = logical_and(is_updated, greater_equal(offset, 0));
    is_updated = logical_and(is_updated, less(offset, window.sizes[i] * step));
    if (step != 1) is_updated = logical_and(is_updated, equal(fmod(offset, step), 0));
  }
  return where(is_updated, placed_among_zeros(part, window), x);
}

} // namespace

TensorType StridedSlice::infer() const {
  auto [picked, sources] = as_plain(*this);
  Shape sliced = picked.infer().shape;
  TensorType type{x.dtype(), {}};
  for (int64_t source : sources) type.shape.push_back(source < 0 ? 1 : sliced[source]);
  return type;
}

Tensor StridedSlice::decompose() const {
  auto [picked, sources] = as_plain(*this);
  SliceView window = window_of(picked);
  // Each single index is checked at run time, so its size is 1 even if the expression does not show
  // it.
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (contains(sources, axis)) continue;
    window.starts[axis] = picked.starts[axis];
    window.sizes[axis] = 1;
  }
  return reshape(slice_view(x, window.starts, window.sizes, window.steps), infer().shape);
}

TensorType SliceUpdate::infer() const {
  require_broadcasts_to(update.shape(), Slice{x, starts, ends, axes, steps}.infer().shape);
  return x.type();
}

Tensor SliceUpdate::decompose() const {
  SliceView window = window_of({x, starts, ends, axes, steps});
  Tensor part = broadcast_to(update, window.sizes);
  if (window.steps == Ints(x.rank(), 1)) return overwrite(x, part, window.starts);
  return with_window(window, part);
}

TensorType Overwrite::infer() const { return x.type(); }

Tensor Overwrite::decompose() const {
  return with_window({x, starts, update.shape(), Ints(x.rank(), 1)}, update);
}

} // namespace sartor::ops

sartor::Tensor sartor::placed_among_zeros(const Tensor &part, const ops::SliceView &window) {
  Tensor placed = part;
  Shape none(part.rank(), 0);
  Shape before = none, after = none;
  for (int64_t i = 0; i < part.rank(); ++i) {
    if (ops::is_whole_axis(window, i)) continue;
    auto [first, step] = ops::ascending(window, i);
    if (window.steps[i] < 0) placed = flip(placed, i);
    if (step != 1) placed = ops::spread(placed, i, step);
    before[i] = first;
    after[i] = window.x.dim(i) - first - placed.dim(i);
  }
  return before == none && after == none ? placed : pad_ends(placed, 0, before, after, "constant");
}
