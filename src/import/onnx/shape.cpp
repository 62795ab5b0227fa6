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
  if (n.has("sparse_value")) return n.attribute<Array>("sparse_value");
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

Results flattened(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.integer("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  return reshape(x, {element_count(sublist(x.shape(), 0, axis)),
                     element_count(sublist(x.shape(), axis, x.rank()))});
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

} // namespace

std::vector<Rule> shape_rules() {
  return {
      {"Concat", 4,
       [](Node &n) -> Results { return concatenate(n.inputs(), n.attribute<int64_t>("axis")); }},
      {"Constant", 1, [](Node &n) -> Results { return constant(n.graph, constant_value(n)); }},
      {"ConstantOfShape", 9, constant_of_shape},
      {"Flatten", 1, flattened},
      {"Range", 11, integer_range},
      {"Shape", 1, shape_of},
      {"Size", 1,
       [](Node &n) -> Results {
         return reshape(sizes(n.graph, {element_count(n.input(0).shape())}), {});
       }},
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
