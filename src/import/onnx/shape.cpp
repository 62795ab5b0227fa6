#include "import/onnx/rules.h"

#include "base/element.h"
#include "base/integer.h"
#include "graph/ops/ranges.h"
#include "import/onnx/precision.h"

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

/// PyTorch lets a vector without elements join tensors of any rank, and exports that as it is.
Results concatenated(Node &n) {
  std::vector<Tensor> parts = n.inputs();
  if (std::ranges::any_of(parts, [](const Tensor &part) { return part.type().shape.size() > 1; }))
    std::erase_if(parts, [](const Tensor &part) { return part.type().shape == Shape{0}; });
  return concatenate(parts, n.attribute<int64_t>("axis"));
}

/// The value of a constant that is a whole number of moderate size.
std::optional<int64_t> whole_constant(Node &n, size_t index) {
  std::optional<Array> known = n.known(index);
  if (!known) return std::nullopt;
  auto value = get_element<double>(*known, 0);
  if (value != std::floor(value) || std::abs(value) > INT32_MAX) return std::nullopt;
  return static_cast<int64_t>(value);
}

/// A bound as an integer tensor, if it is one or a size that was cast to a float.
Tensor whole_bound(Node &n, size_t index) {
  Tensor x = n.input(index);
  if (is_integer(x.dtype())) return converted(x, DType::int64);
  if (std::optional<int64_t> value = whole_constant(n, index))
    return constant(n.graph, Array::scalar(*value));
  auto cast = match<ops::Astype>(x);
  bool is_exact = cast && is_signed_integer(cast->x.dtype()) && dtype_size(x.dtype()) >= 4;
  return is_exact ? converted(cast->x, DType::int64) : Tensor();
}

/// The count as an expression over the bounds, which keeps it tied to the sizes that they are.
std::optional<Dim> whole_count(Node &n) {
  std::optional<int64_t> step = whole_constant(n, 2);
  if (!step || (n.known(0) && n.known(1))) return std::nullopt;
  Tensor start = whole_bound(n, 0);
  Tensor limit = whole_bound(n, 1);
  if (!start || !limit) return std::nullopt;
  if (*step < 0) std::swap(start, limit);
  return ceil_divide(n.sizes_of(maximum(limit, start) - start)[0], std::abs(*step));
}

Results range(Node &n) {
  n.ignore("stash_type"); // Floats are worked out in float64, the widest that it can ask for.
  std::array<Tensor, 3> scalars;
  for (size_t i = 0; i < scalars.size(); ++i) {
    Tensor x = n.input(i);
    if (x.dtype() != n.input(0).dtype() || !(is_integer(x.dtype()) || is_float(x.dtype())))
      fail("expected numbers of one type, got ", n.input(0).type(), " and ", x.type());
    scalars[i] = x.rank() == 0 ? x : squeeze(x, axis_range(0, x.rank()));
  }
  if (whole_constant(n, 2) == 0) fail("delta must not be 0, got 0");
  const auto &[start, limit, step] = scalars;
  std::optional<Dim> count = whole_count(n);
  return range_values(start, step, count ? *count : n.sizes_of(range_count(start, limit, step))[0]);
}

} // namespace

std::vector<Rule> shape_rules() {
  return {
      {"Concat", 4, concatenated},
      {"Constant", 1, [](Node &n) -> Results { return constant(n.graph, constant_value(n)); }},
      {"ConstantOfShape", 9, constant_of_shape},
      {"Flatten", 1, flattened},
      {"Range", 11, range},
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
