#include "import/onnx/rules.h"

#include "base/integer.h"
#include "base/polynomial.h"

namespace sartor::onnx {
namespace {

Array constant_value(Node &n) {
  if (n.has("value_int")) return Array::scalar(n.attribute<int64_t>("value_int"));
  if (n.has("value_ints")) return Array::from(n.attribute<Ints>("value_ints"));
  if (n.has("value_float"))
    return Array::scalar(static_cast<float>(n.attribute<double>("value_float")));
  if (!n.has("value_floats")) return n.attribute<Array>("value");
  auto values = n.attribute<std::vector<double>>("value_floats");
  return Array::from(std::vector<float>(values.begin(), values.end()));
}

Results constant_of_shape(Node &n) {
  Array value = n.has("value") ? n.attribute<Array>("value") : Array::scalar(0.0F);
  return broadcast_to(constant(n.graph, value.reshaped({})), n.sizes(0));
}

Results shape_of(Node &n) {
  Tensor x = n.input(0);
  auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  int64_t start = bound(n.integer("start", 0));
  return sizes(n.graph,
               sublist(x.shape(), start, std::max(start, bound(n.integer("end", x.rank())))));
}

Results reshaped(Node &n) {
  Tensor x = n.input(0);
  Shape shape = n.sizes(1);
  if (n.flag("allowzero")) return reshape(x, shape);
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == 0)
      shape[i] = x.dim(i);
    else if (i < x.rank() && shape[i] != x.dim(i) && !shape[i].is_constant())
      // A size that turns out to be 0 would mean "as the operand", which a run cannot follow.
      check(n.graph, static_cast<int64_t>(Relation::at_most), Dim::min(x.dim(i), 1), shape[i],
            "a computed size must be {} or more, got {}");
  }
  return reshape(x, shape);
}

Results flattened(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.integer("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  return reshape(x, {element_count(sublist(x.shape(), 0, axis)),
                     element_count(sublist(x.shape(), axis, x.rank()))});
}

Results expanded(Node &n) {
  // The target broadcasts too: where it has a 1, the operand keeps its size.
  Tensor x = n.input(0);
  Tensor target = broadcast_to(scalar_like(x, 0), n.sizes(1));
  return broadcast_to(x, equal(x, target).shape());
}

Results integer_range(Node &n) {
  Ints step = n.integers(2);
  Shape start = n.sizes(0);
  Shape limit = n.sizes(1);
  if (start.size() != 1 || limit.size() != 1 || step.size() != 1 || step[0] == 0)
    fail("expected three scalars and a step other than 0, got ", start, ", ", limit, " and ", step);
  int64_t direction = step[0] > 0 ? 1 : -1;
  Dim count = Dim::max(ceil_divide((limit[0] - start[0]) * direction, Dim(step[0]) * direction), 0);
  return astype(iota(n.graph, count) * step[0] + start[0], n.input(0).dtype());
}

Results squeezed(Node &n, const Ints &axes) {
  return squeeze(n.input(0), axes.empty() ? Axes() : Axes(axes));
}

} // namespace

std::vector<Rule> shape_rules() {
  return {
      {"Concat", 4,
       [](Node &n) -> Results { return concatenate(n.inputs(), n.attribute<int64_t>("axis")); }},
      {"Constant", 1, [](Node &n) -> Results { return constant(n.graph, constant_value(n)); }},
      {"ConstantOfShape", 9, constant_of_shape},
      {"Expand", 8, expanded},
      {"Flatten", 1, flattened},
      {"Range", 11, integer_range},
      {"Reshape", 5, reshaped},
      {"Shape", 1, shape_of},
      {"Size", 1,
       [](Node &n) -> Results {
         return reshape(sizes(n.graph, {element_count(n.input(0).shape())}), {});
       }},
      {"Squeeze", 1, [](Node &n) { return squeezed(n, n.list("axes")); }},
      {"Squeeze", 13,
       [](Node &n) { return squeezed(n, n.optional_input(1) ? n.integers(1) : Ints{}); }},
      {"Transpose", 1,
       [](Node &n) -> Results {
         return transpose(n.input(0), n.has("perm") ? Axes(n.list("perm")) : Axes());
       }},
      {"Unsqueeze", 1,
       [](Node &n) -> Results { return expand_dims(n.input(0), n.attribute<Ints>("axes")); }},
      {"Unsqueeze", 13, [](Node &n) -> Results { return expand_dims(n.input(0), n.integers(1)); }},
  };
}

} // namespace sartor::onnx
