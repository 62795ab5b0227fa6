#include "import/onnx/rules.h"

#include "import/common/indexing.h"

namespace sartor::onnx {
namespace {

/// Scatters updates into data, at the node's indices, with one of Sartor's reductions.
using Scattering = std::function<Tensor(const Tensor &, const Tensor &, const std::string &)>;

/// The mean of each element and its updates. No sum overflows on the way.
Tensor scattered_mean(const Tensor &x, const Tensor &updates, const Scattering &place) {
  if (x.dtype() == DType::boolean) fail("a mean needs numbers, got ", x.type());
  auto total_of = [&](auto term) {
    Tensor first = term(x);
    return place(first, term(updates), "add");
  };
  Tensor count = total_of([](const Tensor &t) {
    return broadcast_to(constant(graph_of(t), Array::scalar<int64_t>(1)), t.shape());
  });
  if (is_float(x.dtype())) {
    Tensor divisor = astype(count, DType::float64);
    Tensor average = total_of([](const Tensor &t) { return astype(t, DType::float64); }) / divisor;
    if (x.dtype() != DType::float64) return astype(average, x.dtype());
    Tensor scaled = total_of([](const Tensor &t) { return t * 0x1p-64; }) / divisor * 0x1p64;
    return where(isfinite(average), average, scaled);
  }
  // Long division, with the sums of the high and of the low 32 bits as digits.
  constexpr int64_t base = int64_t{1} << 32;
  Tensor high = total_of([](const Tensor &t) { return astype(right_shift(t, 32), DType::int64); });
  Tensor low =
      total_of([](const Tensor &t) { return bitwise_and(astype(t, DType::int64), base - 1); });
  Tensor whole = floor_divide(high, count);
  Tensor rest = floor_divide((high - whole * count) * base + low, count);
  return astype(whole * base + rest, x.dtype());
}

Tensor with_reduction(Node &n, const Tensor &updates, const Scattering &place) {
  std::string reduction = n.text("reduction", "none");
  expect_choice("reduction", reduction, {"none", "add", "mul", "max", "min", "mean"});
  if (reduction == "mean") return scattered_mean(n.input(0), updates, place);
  return place(n.input(0), updates,
               reduction == "none"  ? "set"
               : reduction == "mul" ? "multiply"
                                    : reduction);
}

/// Sartor's scatters would broadcast, and ONNX's do not.
Tensor updates_of_shape(Node &n, size_t input, const Shape &shape) {
  Tensor updates = n.input(input);
  expect_length("the updates' shape", updates.shape(), std::ssize(shape));
  for (int64_t i = 0; i < updates.rank(); ++i)
    n.require({Relation::equal, updates.dim(i), shape[i],
               message("axis ", i, " of the updates ({}) must have the size {}")});
  return updates;
}

Results scatter_elements(Node &n) {
  Tensor x = n.input(0);
  Tensor indices = n.input(1);
  int64_t axis = normalize_axis(n.integer("axis", 0), x.rank());
  return with_reduction(n, updates_of_shape(n, 2, indices.shape()),
                        [&](const Tensor &data, const Tensor &updates, const std::string &how) {
                          return scatter_into_corner(data, indices, updates, axis, how);
                        });
}

Results scatter_parts(Node &n) {
  Tensor x = n.input(0);
  Tensor indices = n.input(1);
  if (indices.rank() == 0) fail("indices must have rank 1 or more, got ", indices.type());
  Shape rows = sublist(indices.shape(), 0, indices.rank() - 1);
  // The rank of the updates gives the length of an index tuple, if that size is symbolic.
  if (!indices.dim(-1).is_constant())
    indices =
        reshape(indices, joined(rows, Shape{std::ssize(rows) + x.rank() - n.input(2).rank()}));
  if (indices.dim(-1) == 0) { // Each row names the whole of x.
    Tensor zeros = broadcast_to(constant(n.graph, Array::scalar<int64_t>(0)), rows);
    return with_reduction(n, updates_of_shape(n, 2, joined(rows, x.shape())),
                          [&](const Tensor &data, const Tensor &updates, const std::string &how) {
                            return squeeze(scatter(expand_dims(data, 0), zeros, updates, 0, how),
                                           0);
                          });
  }
  return with_reduction(n, updates_of_shape(n, 2, ops::GatherNd{x, indices, 0}.infer().shape),
                        [&](const Tensor &data, const Tensor &updates, const std::string &how) {
                          return scatter_nd(data, indices, updates, how);
                        });
}

Results update_cache(Node &n) {
  Tensor cache = n.input(0);
  int64_t axis = normalize_axis(n.integer("axis", -2), cache.rank());
  if (axis == 0) fail("the axis must not be the batch's, got ", n.integer("axis", -2));
  std::string mode = n.text("mode", "linear");
  expect_choice("mode", mode, {"linear", "circular"});
  Shape shape = cache.shape();
  expect_length("the updates' shape", n.input(1).shape(), cache.rank());
  shape[axis] = n.input(1).dim(axis);
  Tensor updates = updates_of_shape(n, 1, shape);
  n.require({Relation::at_most, shape[axis], cache.dim(axis),
             "the updates' length ({}) must fit the cache's ({})"});

  Tensor indices = positions_along(updates, axis);
  if (Tensor starts = n.optional_input(2))
    indices = indices + reshape(starts, joined(Shape{shape[0]}, Shape(cache.rank() - 1, 1)));
  if (mode == "circular") indices = remainder(indices, Dim::max(cache.dim(axis), 1));
  return scatter_along_axis(cache, indices, updates, axis);
}

} // namespace

std::vector<Rule> scatter_rules() {
  return {
      {"Scatter", 9, scatter_elements},
      {"ScatterElements", 11, scatter_elements},
      {"ScatterND", 11, scatter_parts},
      {"TensorScatter", 24, update_cache},
  };
}

} // namespace sartor::onnx
