#include "import/onnx/rules.h"

#include "import/common/computed_sizes.h"
#include "support/shape/polynomial.h"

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

/// Whether the parts may differ on another axis than `axis`, and the node is to allow for that.
bool must_tolerate_mismatch(Node &n, const std::vector<Tensor> &parts, int64_t axis) {
  auto may_be_empty = [&](const Tensor &part) { return !provably_at_most(1, part.dim(axis)); };
  if (std::ranges::none_of(parts, may_be_empty)) return false;
  for (const Tensor &part : parts)
    for (int64_t i = 0; i < part.rank(); ++i)
      if (i != axis && n.must_tolerate({Relation::equal, part.dim(i), parts[0].dim(i), ""}))
        return true;
  return false;
}

/// Gives each part that is empty along `axis` the other sizes of the first that is not.
std::vector<Tensor> with_empty_parts_resized(Node &n, std::vector<Tensor> parts, int64_t axis) {
  Shape common = parts[0].shape();
  Dim all_empty = indicator(parts[0].dim(axis), 0);
  for (const Tensor &part : parts | std::views::drop(1)) {
    Dim is_empty = indicator(part.dim(axis), 0);
    for (int64_t i = 0; i < part.rank(); ++i)
      if (i != axis) common[i] = common[i] + all_empty * (1 - is_empty) * (part.dim(i) - common[i]);
    all_empty = all_empty * is_empty;
  }
  // Plain symbols keep the expressions of later ops short.
  for (Dim &size : common)
    if (!size.is_constant() && size.symbol().empty()) size = bind_sizes(sizes(n.graph, {size}))[0];
  for (Tensor &part : parts) {
    common[axis] = part.dim(axis);
    Dim has_entries = Dim::min(part.dim(axis), 1);
    for (int64_t i = 0; i < part.rank(); ++i)
      n.require({Relation::equal, has_entries * part.dim(i), has_entries * common[i],
                 message("the sizes of axis ", i, " must be equal, got {} and {}")});
    part = reshape(part, common);
  }
  return parts;
}

/// As in ONNX Runtime, a part without entries along the axis may have any other sizes. PyTorch also
/// lets a vector without elements join tensors of any rank, and exports that as it is.
Results concatenated(Node &n) {
  std::vector<Tensor> parts = n.inputs();
  if (std::ranges::any_of(parts, [](const Tensor &part) { return part.type().shape.size() > 1; }))
    std::erase_if(parts, [](const Tensor &part) { return part.type().shape == Shape{0}; });
  auto axis = n.attribute<int64_t>("axis");
  int64_t rank = parts[0].rank();
  if (axis < -rank || axis >= rank ||
      !std::ranges::all_of(
          parts, [&](const Tensor &part) { return part.rank() == rank; }) ||
      !must_tolerate_mismatch(n, parts, normalize_axis(axis, rank)))
    return concatenate(parts, axis);
  axis = normalize_axis(axis, rank);
  // A variant drops the parts that the inputs' shapes leave empty.
  Tensor first = parts[0];
  bool has_inputs = n.known_values().has_inputs();
  std::erase_if(parts, [&](const Tensor &part) {
    Dim is_empty = indicator(part.dim(axis), 0);
    return (has_inputs && !depends_on_data(is_empty) ? n.assume(is_empty) : is_empty) == 1;
  });
  if (parts.empty()) return identity(first);
  if (std::ranges::any_of(parts, [&](const Tensor &part) {
        return has_inputs ? depends_on_data(part.dim(axis)) : !part.dim(axis).is_constant();
      }))
    parts = with_empty_parts_resized(n, parts, axis);
  return concatenate(parts, axis);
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
  return range_of(n.known_values(), scalars[0], scalars[1], scalars[2]);
}

} // namespace

std::vector<Rule> shape_rules() {
  return {
      {"Concat", 4, concatenated},
      {"Constant", 1, [](Node &n) -> Results { return constant(n.graph, constant_value(n)); }},
      {"ConstantOfShape", 9, constant_of_shape},
      {"Flatten", 1,
       [](Node &n) -> Results { return as_matrix(n.input(0), n.integer("axis", 1)); }},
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
