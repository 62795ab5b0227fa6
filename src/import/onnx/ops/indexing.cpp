#include "import/onnx/rules.h"

#include "import/common/indexing.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::onnx {
namespace {

Results slice_by_attributes(Node &n) {
  return slice(n.input(0), to_shape(n.attribute<Ints>("starts")),
               to_shape(n.attribute<Ints>("ends")), n.list("axes"));
}

/// Strides cannot express steps that only a run gives, so each axis becomes a gather.
Tensor slice_by_gathering(Node &n) {
  Tensor x = n.input(0);
  const Shape &listed = n.input(4).shape();
  if (listed.size() != 1 || (!n.optional_input(3) && !provably_at_most(listed[0], x.rank())))
    fail("expected a list of at most ", x.rank(), " steps, got ", n.input(4).type());
  Ints axes = n.optional_input(3) ? n.integers(3) : axis_range(0, listed[0].value());
  resolve_axes(axes, x.rank());
  Shape lengths;
  for (int64_t axis : axes) lengths.push_back(x.dim(axis));
  Tensor size = sizes(n.graph, lengths);
  auto list_at = [&](size_t input) {
    return reshape(astype(n.input(input), DType::int64), size.shape());
  };
  Tensor steps = clip(list_at(4), -unbounded_size, unbounded_size);
  Tensor stride = abs(steps);
  for (const Dim &distance : n.sizes_of(stride))
    n.require({Relation::at_most, 1, distance, "a step must move {} or more, got {}"});
  Tensor is_backwards = astype(less(steps, 0), DType::int64);
  auto bound_at = [&](size_t input, const Operand &lowest) {
    Tensor given = list_at(input);
    Tensor from_start = given + astype(less(given, 0), DType::int64) * size;
    return clip(from_start, lowest, size - is_backwards);
  };
  Tensor starts = bound_at(1, 0);
  Tensor ends = bound_at(2, -is_backwards);
  Tensor reach = maximum((ends - starts) * sign(steps), 0);
  Shape counts = n.sizes_of(truncate_divide(reach + stride - 1, maximum(stride, 1)));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Tensor offsets = iota(n.graph, counts[i]) * take(steps, i, 0);
    x = take(x, offsets + take(starts, i, 0), axes[i]);
  }
  return x;
}

Results slice_by_inputs(Node &n) {
  if (n.optional_input(4) && !n.known(4)) return slice_by_gathering(n);
  Tensor x = n.input(0);
  Shape starts = n.sizes(1);
  Ints axes = n.optional_input(3) ? n.integers(3) : axis_range(0, std::ssize(starts));
  Ints steps = n.optional_input(4) ? n.integers(4) : Ints(starts.size(), 1);
  expect_length("axes", axes, std::ssize(starts));
  expect_length("steps", steps, std::ssize(starts));
  // Going backwards from before the first element, Python takes nothing and ONNX takes that
  // element.
  for (size_t i = 0; i < starts.size(); ++i)
    if (steps[i] < 0 && starts[i] != -1) {
      Dim first = 0 - x.dim(axes[i]);
      starts[i] = provably_at_most(starts[i], -unbounded_size) ? first : Dim::max(starts[i], first);
    }
  return slice(x, starts, n.sizes(2), axes, steps);
}

Results split_into(Node &n, Shape parts) {
  Tensor x = n.input(0);
  int64_t axis = n.integer("axis", 0);
  auto count = static_cast<int64_t>(n.output_count());
  if (n.has("num_outputs")) {
    if (n.integer("num_outputs", 0) != count || count == 0 || !parts.empty())
      fail("expected num_outputs of ", count, " and no sizes, got ", n.integer("num_outputs", 0),
           " and ", parts);
    parts.assign(count, ceil_divide(x.dim(axis), count));
    parts.back() = x.dim(axis) - parts[0] * (count - 1);
  }
  if (!parts.empty()) expect_length("split", parts, count);
  return split(x, parts.empty() ? count : 0, axis, parts);
}

Results gather_elements(Node &n) {
  Tensor x = n.input(0);
  Tensor indices = n.input(1);
  return take_from_corner(x, indices, normalize_axis(n.integer("axis", 0), x.rank()));
}

template <bool counts_from_end>
Results on_or_off(Node &n) {
  Tensor indices = astype(n.input(0), DType::int64);
  Dim depth = n.sizes_of(astype(reshape(n.input(1), {1}), DType::int64))[0];
  if (!counts_from_end) indices = where(less(indices, 0), depth, indices);
  Tensor is_on = one_hot(indices, depth, n.integer("axis", -1), DType::boolean);
  Tensor values = reshape(n.input(2), {2});
  Tensor on = take(values, 1, 0);
  return where(is_on, on, take(values, 0, 0));
}

Tensor first_maximum(const Tensor &x, int64_t axis) {
  if (element_count(x.shape()) == 0) return x;
  return one_hot(argmax(x, axis), x.dim(axis), axis, x.dtype());
}

} // namespace

std::vector<Rule> indexing_rules() {
  return {
      {"Gather", 1,
       [](Node &n) -> Results { return take(n.input(0), n.input(1), n.integer("axis", 0)); }},
      {"GatherElements", 11, gather_elements},
      {"GatherND", 11,
       [](Node &n) -> Results {
         return gather_nd(n.input(0), n.input(1), n.integer("batch_dims", 0));
       }},
      {"Hardmax", 1,
       [](Node &n) -> Results {
         Tensor x = n.input(0);
         return reshape(first_maximum(flatten_from(x, n.integer("axis", 1)), -1), x.shape());
       }},
      {"Hardmax", 13,
       [](Node &n) -> Results { return first_maximum(n.input(0), n.integer("axis", -1)); }},
      {"OneHot", 9, on_or_off<false>},
      {"OneHot", 11, on_or_off<true>},
      {"Slice", 1, slice_by_attributes},
      {"Slice", 10, slice_by_inputs},
      {"Split", 2, [](Node &n) { return split_into(n, to_shape(n.list("split"))); }},
      {"Split", 13,
       [](Node &n) { return split_into(n, n.optional_input(1) ? n.sizes(1) : Shape{}); }},
  };
}

} // namespace sartor::onnx
