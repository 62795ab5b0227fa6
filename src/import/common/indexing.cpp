#include "import/common/indexing.h"

#include "graph/rules.h"

namespace sartor {

Ints distinct_axes(const Ints &axes, int64_t rank) {
  Ints distinct, seen;
  for (int64_t axis : axes)
    if (int64_t position = normalize_axis(axis, rank); !contains(seen, position)) {
      seen.push_back(position);
      distinct.push_back(axis);
    }
  return distinct;
}

Tensor take_from_corner(const Tensor &x, const Tensor &indices, int64_t axis) {
  expect_length("the indices' shape", indices.shape(), x.rank());
  Shape ends = indices.shape();
  ends[axis] = x.dim(axis);
  return reshape(take_along_axis(slice(x, Shape(x.rank(), 0), ends), indices, axis),
                 indices.shape());
}

Tensor scatter_into_corner(const Tensor &x, const Tensor &indices, const Tensor &updates,
                           int64_t axis, const std::string &reduction) {
  expect_length("the indices' shape", indices.shape(), x.rank());
  for (int64_t i = 0; i < x.rank(); ++i)
    if (i != axis)
      add_check(graph_of(x),
                {Relation::at_most, indices.dim(i), x.dim(i),
                 message("axis ", i, " of the indices ({}) must fit the data's ({})")});
  Shape corner = indices.shape();
  corner[axis] = x.dim(axis);
  if (corner == x.shape()) return scatter_along_axis(x, indices, updates, axis, reduction);
  Shape strides = row_major_strides(x.shape());
  // Gathering from an iota wraps each negative index and checks its bounds.
  Tensor offsets = take(iota(graph_of(x), x.dim(axis)), indices, 0) * strides[axis];
  for (int64_t i = 0; i < x.rank(); ++i)
    if (i != axis) offsets = offsets + positions_along(indices, i) * strides[i];
  Tensor flat = reshape(x, {element_count(x.shape())});
  return reshape(scatter(flat, offsets, updates, 0, reduction), x.shape());
}

Tensor without_wrapping(const Tensor &indices, const Dim &size) {
  Tensor before_start = indices - size;
  return where(less(indices, 0), before_start, indices);
}

Tensor bounds_passed(const Tensor &bounds, const Dim &count) {
  Tensor zeros = filled_as(bounds, {count + 1});
  Tensor marks = scatter(zeros, without_wrapping(bounds, count + 1), 1, 0, "add");
  return cumsum(crop(marks, {0}, {1}), 0);
}

Tensor at_least_vector(const Tensor &x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Shape with_axes_replaced(const Shape &shape, int64_t first, int64_t end, const Shape &sizes) {
  return joined(sublist(shape, 0, first), sizes, sublist(shape, end, std::ssize(shape)));
}

Tensor filled_as(const Tensor &like, const Shape &shape, double value) {
  return broadcast_to(scalar_like(like, value), shape);
}

Tensor reverse_each(KnownValues &known, const Tensor &x, const Tensor &lengths, int64_t time_axis,
                    int64_t batch_axis) {
  Graph graph = graph_of(x);
  Tensor ends = ensure_shape(lengths, {x.dim(batch_axis)});
  Tensor shortfall = -minimum(min(ends), 0);
  Shape extremes = known.bound_sizes(stack({shortfall, relu(max(ends))}), false);
  add_check(graph, {Relation::at_most, 0, 0 - extremes[0], "lengths must be {} or more, got {}"});
  add_check(graph, {Relation::at_most, extremes[1], x.dim(time_axis),
                    "the longest length ({}) must fit the time axis ({})"});

  // Merge the time and batch axes, and gather whole rows.
  Ints order{std::min(time_axis, batch_axis), std::max(time_axis, batch_axis)};
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (!contains(order, axis)) order.push_back(axis);
  int64_t time_place = time_axis < batch_axis ? 0 : 1;
  ends = expand_dims(ends, time_place);
  Tensor time = expand_dims(iota(graph, x.dim(time_axis)), 1 - time_place);
  Tensor mirrored = ends - 1 - time;
  Tensor source = where(less(time, ends), mirrored, time);
  Tensor batch = expand_dims(iota(graph, x.dim(batch_axis)), time_place);
  const Dim &inner = x.dim(order[1]);
  Tensor row = time_place == 0 ? source * inner + batch : batch * inner + source;
  return transpose(take(flatten(transpose(x, order), 0, 1), row, 0), inverse_permutation(order));
}

} // namespace sartor
