#include "import/coreml/rules.h"

#include "import/common/indexing.h"
#include "support/dtype/element.h"

namespace sartor::coreml {
namespace {

/// From iOS 17 on, a negative index is an error if the op validates indices, and otherwise
/// undefined.
Tensor indices_of(Call &n) {
  Tensor indices = n.input("indices");
  if (is_integer(indices.dtype()) && dtype_size(indices.dtype()) < 4)
    indices = astype(indices, DType::int32);
  if (!n.flag("validate_indices")) return indices;
  Dim lowest = n.known.bound_sizes(minimum(min(indices), 0), true)[0];
  add_check(n.graph, {Relation::at_most, 0, lowest, "each index must be {} or more, got {}"});
  return identity(indices);
}

int64_t axis_of(Call &n, const Tensor &x) { return normalize_axis(n.integer("axis", 0), x.rank()); }

Results gathered(Call &n) {
  Tensor x = n.input(), indices = indices_of(n);
  int64_t axis = axis_of(n, x), shared = n.integer("batch_dims", 0);
  if (shared == 0) return take(x, indices, axis);
  if (shared < 0 || shared > std::min(axis, indices.rank()))
    fail("batch_dims must be from 0 to ", std::min(axis, indices.rank()), ", got ", shared);
  Shape own = sublist(indices.shape(), shared, indices.rank());
  Shape spread = joined(sublist(indices.shape(), 0, shared), Shape(x.rank() - shared, 1));
  spread[axis] = element_count(own);
  return reshape(take_along_axis(x, reshape(indices, spread), axis),
                 joined(sublist(x.shape(), 0, axis), own, sublist(x.shape(), axis + 1, x.rank())));
}

Results gathered_along_axis(Call &n) {
  Tensor x = n.input();
  return take_from_corner(x, indices_of(n), axis_of(n, x));
}

Results gathered_parts(Call &n) {
  Tensor x = n.input();
  return gather_nd(x, indices_of(n), n.integer("batch_dims", 0));
}

/// `place` scatters updates into data, with one of Sartor's reductions.
Tensor with_mode(Call &n, const auto &place) {
  Tensor data = n.input("data"), updates = n.input("updates");
  std::string mode = n.choice("mode", {"add", "update", "sub", "mul", "div", "max", "min"});
  if (mode == "sub") return place(data, -updates, "add");
  if (mode != "div")
    return place(data, updates, mode == "update" ? "set" : mode == "mul" ? "multiply" : mode);
  Tensor divisors = place(broadcast_to(scalar_like(data, 1), data.shape()), updates, "multiply");
  return is_float(data.dtype()) ? data / divisors : truncate_divide(data, divisors);
}

Results scattered(Call &n) {
  Tensor indices = indices_of(n);
  return with_mode(n, [&](const Tensor &data, const Tensor &updates, const std::string &how) {
    return scatter(data, indices, updates, axis_of(n, data), how);
  });
}

Results scattered_along_axis(Call &n) {
  Tensor indices = indices_of(n);
  return with_mode(n, [&](const Tensor &data, const Tensor &updates, const std::string &how) {
    return scatter_into_corner(data, indices, updates, axis_of(n, data), how);
  });
}

Results scattered_parts(Call &n) {
  Tensor indices = indices_of(n);
  return with_mode(n, [&](const Tensor &data, const Tensor &updates, const std::string &how) {
    return scatter_nd(data, indices, updates, how);
  });
}

/// x[...] with an item for each axis.
struct Subscript {
  Subscript(Call &n, int64_t rank)
      : starts(n.sizes("begin")), ends(n.sizes("end")), steps(n.integers("stride", Ints(rank, 1))) {
    Ints no_start = n.integers("begin_mask", Ints(rank, 0)),
         no_end = n.integers("end_mask", Ints(rank, 0));
    Ints is_index = n.integers("squeeze_mask", Ints(rank, 0));
    for (const Shape &list :
         {starts, ends, to_shape(steps), to_shape(no_start), to_shape(no_end), to_shape(is_index)})
      expect_length("each bound, stride and mask", list, rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (is_index[axis] != 0) indexed.push_back(axis), steps[axis] = 1;
      int64_t far = steps[axis] > 0 ? unbounded_size : -unbounded_size;
      if (no_start[axis] != 0) starts[axis] = steps[axis] > 0 ? 0 : -far;
      if (no_end[axis] != 0) ends[axis] = far;
    }
  }

  Shape starts, ends;
  Ints steps;
  /// The axes that have a single index, which is their start.
  Ints indexed;
};

Results sliced(Call &n) {
  Tensor x = n.input();
  Subscript subscript(n, x.rank());
  // If the declared ranges keep the end within the axis, it needs no clamping. A prefix of a table
  // then has exactly the input's length, which keeps later size expressions simple.
  Shape none(x.rank(), 0), unused = none;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (subscript.starts[axis] == 0 && subscript.steps[axis] == 1 &&
        !contains(subscript.indexed, axis) && n.is_at_most(subscript.ends[axis], x.dim(axis)))
      unused[axis] = x.dim(axis) - std::exchange(subscript.ends[axis], unbounded_size);
  if (unused != none) x = crop(x, none, unused);
  StridedSliceOptions options{subscript.steps};
  for (int64_t axis : subscript.indexed) options.squeeze_mask |= int64_t{1} << axis;
  return strided_slice(x, subscript.starts, subscript.ends, options);
}

Dim from_start(const Dim &index, const Dim &size) {
  return index + Dim::min(Dim::max(0 - index, 0), 1) * size;
}

Results updated_slice(Call &n) {
  Tensor x = n.input();
  Subscript subscript(n, x.rank());
  for (int64_t axis : subscript.indexed) {
    Dim position = from_start(subscript.starts[axis], x.dim(axis));
    add_check(n.graph, {Relation::at_most, 0 - x.dim(axis), subscript.starts[axis],
                        "an index must be {} or more, got {}"});
    add_check(n.graph,
              {Relation::at_most, position, x.dim(axis) - 1, "an index ({}) must be {} at most"});
    subscript.starts[axis] = position;
    subscript.ends[axis] = position + 1;
  }
  Tensor update = n.input("update");
  if (update.rank() + std::ssize(subscript.indexed) == x.rank())
    update = expand_dims(update, subscript.indexed);
  return slice_update(x, update, subscript.starts, subscript.ends, {}, subscript.steps);
}

Results sliced_by_size(Call &n) {
  Tensor x = n.input();
  Shape starts = n.sizes("begin"), ends = n.sizes("size");
  expect_length("begin", starts, x.rank());
  expect_length("size", ends, x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    add_check(n.graph, {Relation::at_most, -1, ends[axis], "a size must be {} or more, got {}"});
    starts[axis] = from_start(starts[axis], x.dim(axis));
    // A size of -1 becomes the axis's size, which reaches the end from any start.
    ends[axis] = starts[axis] + from_start(ends[axis], x.dim(axis) + 1);
  }
  return slice(x, starts, ends);
}

Results windows(Call &n) {
  Tensor x = n.input();
  int64_t axis = n.integer("axis"), size = n.integer("size"), stride = n.integer("stride", 1);
  if (size < 1 || stride < 1)
    fail("size and stride must be 1 or more, got ", size, " and ", stride);
  add_check(n.graph, {Relation::at_most, size, x.dim(axis), "size ({}) must fit the axis ({})"});
  Tensor starts = expand_dims(iota(n.graph, (x.dim(axis) - size) / stride + 1) * stride, 1);
  return take(x, starts + iota(n.graph, size), axis);
}

Results on_or_off(Call &n) {
  Tensor indices = n.input("indices");
  Dim depth = n.count("one_hot_vector_size");
  Tensor is_on = one_hot(where(less(indices, 0), depth, indices), depth, n.integer("axis", -1),
                         DType::boolean);
  auto value = [&](Call::Name name, double fallback) {
    return constant(n.graph, scalar_array(working_type(n.result_type()), n.real(name, fallback)));
  };
  Tensor on = value("on_value", 1);
  return where(is_on, on, value("off_value", 0));
}

Results reversed_sequences(Call &n) {
  Tensor x = n.input();
  int64_t time_axis = normalize_axis(n.integer("seq_axis", 0), x.rank());
  int64_t batch_axis = normalize_axis(n.integer("batch_axis", 0), x.rank());
  if (time_axis == batch_axis)
    fail("seq_axis and batch_axis must differ, got ", time_axis, " twice");
  return reverse_each(n.known, x, astype(n.input("lengths"), DType::int64), time_axis, batch_axis);
}

} // namespace

std::vector<Rule> indexing_rules() {
  return {
      {"gather", 15, gathered},
      {"gather_along_axis", 15, gathered_along_axis},
      {"gather_nd", 15, gathered_parts},
      {"one_hot", 15, on_or_off},
      {"reverse_sequence", 15, reversed_sequences},
      {"scatter", 15, scattered},
      {"scatter_along_axis", 15, scattered_along_axis},
      {"scatter_nd", 15, scattered_parts},
      {"slice_by_index", 15, sliced},
      {"slice_by_size", 15, sliced_by_size},
      {"slice_update", 18, updated_slice},
      {"sliding_windows", 15, windows},
  };
}

} // namespace sartor::coreml
