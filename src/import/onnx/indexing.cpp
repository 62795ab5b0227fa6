#include "import/onnx/rules.h"

#include "base/integer.h"
#include "base/polynomial.h"

namespace sartor::onnx {
namespace {

Results slice_by_attributes(Node &n) {
  return slice(n.input(0), to_shape(n.attribute<Ints>("starts")),
               to_shape(n.attribute<Ints>("ends")), n.list("axes"));
}

Results slice_by_inputs(Node &n) {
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
  int64_t axis = normalize_axis(n.integer("axis", 0), x.rank());
  expect_length("the indices' shape", indices.shape(), x.rank());
  // Where the indices are shorter along another axis, ONNX reads only so far; it does not
  // broadcast.
  Shape ends = indices.shape();
  ends[axis] = x.dim(axis);
  return reshape(take_along_axis(slice(x, Shape(x.rank(), 0), ends), indices, axis),
                 indices.shape());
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
      {"Slice", 1, slice_by_attributes},
      {"Slice", 10, slice_by_inputs},
      {"Split", 2, [](Node &n) { return split_into(n, to_shape(n.list("split"))); }},
      {"Split", 13,
       [](Node &n) { return split_into(n, n.optional_input(1) ? n.sizes(1) : Shape{}); }},
  };
}

} // namespace sartor::onnx
