#include "import/coreml/inputs.h"

#include "graph/rules.h"
#include "support/dtype/element.h"

#include <set>

namespace sartor::coreml {
namespace {

/// The sizes that an axis has in each of the listed shapes.
Ints column_of(const std::vector<Ints> &shapes, size_t axis) {
  Ints column;
  column.reserve(shapes.size());
  for (const Ints &shape : shapes) column.push_back(shape[axis]);
  return column;
}

/// The enumerated shapes of several inputs correspond by position, so two axes that have the same
/// size at every position are equal.
struct ListedShapes {
  std::vector<std::pair<Ints, Dim>> axes;
  std::vector<std::string> descriptions;
};

std::string shortened_list(const std::vector<Ints> &shapes) {
  constexpr int64_t max_shown = 8;
  if (std::ssize(shapes) <= max_shown) return join(shapes);
  return message(join(sublist(shapes, 0, max_shown)), " and ", shapes.size() - max_shown, " more");
}

class Sizes {
public:
  Shape shape_of(const TypedName &input, const Feature &feature) {
    if (input.type.kind != Type::Kind::tensor || !input.type.shape || input.type.element->is_text())
      fail("expected numbers of a known rank, got ", input.type);
    Shape shape = to_shape(*input.type.shape);
    for (const Ints &listed : feature.shapes)
      expect_length("a listed shape", listed, std::ssize(shape));
    if (!feature.ranges.empty() && feature.ranges.size() != shape.size())
      fail("expected ", shape.size(), " ranges of sizes, got ", feature.ranges.size());
    if (!contains(shape, unknown_size)) return shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (shape[axis] == unknown_size) shape[axis] = flexible_size(feature, axis);
    if (!feature.shapes.empty())
      listed_[feature.shapes.size()].descriptions.push_back(message(
          quote(input.name), " must have one of the shapes ", shortened_list(feature.shapes)));
    return shape;
  }

  std::vector<Requirement> requirements() const {
    std::vector<Requirement> all = ranges_;
    for (const auto &[count, listed] : listed_) all = joined(all, membership(listed, count));
    return all;
  }

  Bindings largest;

private:
  Dim flexible_size(const Feature &feature, size_t axis) {
    Dim symbol = axis_symbol(feature.name, static_cast<int64_t>(axis));
    std::pair<int64_t, int64_t> range{0, -1};
    if (!feature.ranges.empty()) range = feature.ranges[axis];
    Ints column = column_of(feature.shapes, axis);
    if (!column.empty()) range = {std::ranges::min(column), std::ranges::max(column)};
    auto [least, most] = range;
    if (least < 0 || (most >= 0 && most < least))
      fail("expected a range of sizes for axis ", axis, ", got ", least, " to ", most);
    if (least == most) return least;
    if (!column.empty()) {
      auto &axes = listed_[column.size()].axes;
      auto same = std::ranges::find(axes, column, &std::pair<Ints, Dim>::first);
      if (same != axes.end()) return same->second;
      axes.emplace_back(column, symbol);
    }
    if (most >= 0) largest[symbol.symbol()] = most;
    std::string what = message("axis ", axis, " of ", quote(feature.name));
    ranges_.push_back(
        {Relation::at_most, least, symbol, what + " must have size {} or more, got {}"});
    if (most >= 0)
      ranges_.push_back(
          {Relation::at_most, symbol, most, what + " ({}) must have size {} at most"});
    return symbol;
  }

  /// Encodes the sizes as the digits of one number, and requires that number to lie in no gap
  /// between the encodings of the enumerated shapes.
  static std::vector<Requirement> membership(const ListedShapes &listed, size_t count) {
    constexpr int64_t largest_key = int64_t{1} << 30;
    Dim key = 0, last;
    Ints keys(count, 0);
    for (const auto &[column, symbol] : listed.axes) {
      if (std::ranges::max(keys) > largest_key || std::ranges::max(column) > largest_key) break;
      int64_t base = std::ranges::max(column) + 1;
      key = key * base + (last = symbol);
      for (size_t i = 0; i < count; ++i) keys[i] = keys[i] * base + column[i];
    }
    std::ranges::sort(keys);
    std::string rule = message(join(listed.descriptions, ", and at the same place "),
                               ", got another with ", last, " = {}");
    std::vector<Requirement> found{{Relation::at_most, last, last + key - keys.front(), rule},
                                   {Relation::at_most, last, last + keys.back() - key, rule}};
    for (size_t i = 1; i < count; ++i)
      if (keys[i] > keys[i - 1] + 1)
        found.push_back(
            {Relation::at_most, last, last + Dim::max(keys[i - 1] - key, key - keys[i]), rule});
    return found;
  }

  std::vector<Requirement> ranges_;
  /// By the length of the list.
  std::map<size_t, ListedShapes> listed_;
};

Tensor add_input(Graph &graph, const TypedName &input, const Feature &feature, const Shape &shape) {
  DType dtype = feature.dtype.value_or(input.type.element->dtype);
  std::optional<Ints> fixed = to_static(shape);
  Tensor tensor;
  if (feature.fallback) {
    Array value = Array::empty(dtype, fixed.value_or(feature.usual_shape));
    for (int64_t i = 0; i < value.size(); ++i) set_element(value, i, *feature.fallback);
    tensor = graph.default_input(input.name, value, shape);
  } else {
    tensor = graph.input(input.name, shape, dtype);
  }
  PortDetails details{feature.image, {}, fixed ? Ints() : feature.usual_shape};
  if (details != PortDetails()) graph.describe(input.name, details);
  return tensor;
}

} // namespace

std::vector<std::pair<TypedName, Tensor>> add_inputs(Graph &graph, const Function &function,
                                                     Bindings &largest_sizes) {
  std::vector<Feature> features = function.inputs;
  for (const TypedName &input : function.body.inputs) feature_named(features, input.name);
  Sizes sizes;
  std::vector<std::pair<TypedName, Tensor>> inputs;
  for (const Feature &feature : features) {
    auto input = std::ranges::find(function.body.inputs, feature.name, &TypedName::name);
    SourceLoc source_loc{"input", feature.name};
    if (input == function.body.inputs.end())
      fail(source_loc, ": expected it in the program, as in the description, got none");
    if (input->type.kind == Type::Kind::state) continue;
    SourceLocScope at_input(graph, source_loc);
    in_context(source_loc, [&] {
      inputs.emplace_back(*input,
                          add_input(graph, *input, feature, sizes.shape_of(*input, feature)));
    });
  }
  largest_sizes = sizes.largest;
  auto flexible = std::ranges::find_if(
      inputs, [](const auto &input) { return !to_static(input.second.shape()); });
  if (flexible == inputs.end()) return inputs;
  SourceLocScope source_loc(graph, {"the model's input sizes"});
  for (const Requirement &requirement : sizes.requirements()) add_check(graph, requirement);
  // A check applies to the functions that use the op after it, so add such an op.
  flexible->second = identity(flexible->second);
  return inputs;
}

} // namespace sartor::coreml
