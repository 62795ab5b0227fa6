#include "backend/cpu/expression.h"

#include "backend/common/elementwise.h"
#include "backend/cpu/loops/lookup.h"
#include "backend/cpu/loops/shuffles.h"
#include "backend/cpu/pointwise.h"
#include "passes/fusion/roles.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

bool is_long_chain(const Node &node) {
  return node.result().dtype() == DType::float32 && (node.is<ops::Exp>() || node.is<ops::Erf>() ||
                                                     node.is<ops::Tanh>() || node.is<ops::Log>());
}

} // namespace

Expression::Expression(Kernel &kernel, const Tensor &result, Shape shape)
    : kernel_(kernel), shape_(std::move(shape)) {
  add(result);
}

Value Expression::emit(const Position &position, const Lanes &lanes,
                       const Value &root_result) const {
  return emit_from(operands_, position, lanes, root_result);
}

Value Expression::emit_from(const std::vector<Access> &copies, const Position &position,
                            const Lanes &lanes, const Value &root_result) const {
  Point point{position, lanes, root_result, copies, {}};
  for (const Step &step : steps_) point.values.push_back(step(point));
  return point.values.back();
}

Values Expression::emit_together(std::span<const Place> places) const {
  std::vector<Point> points;
  for (const Place &place : places)
    points.push_back({place.position, place.lanes, place.root_result, operands_, {}});
  int width = places[0].lanes.width;
  for (size_t i = 0; i < steps_.size(); ++i) {
    auto costly = costly_steps_.find(i);
    if (costly == costly_steps_.end() || points.size() == 1) {
      for (Point &point : points) point.values.push_back(steps_[i](point));
      continue;
    }
    Values parts;
    for (const Point &point : points)
      parts.push_back(splat(point.values[costly->second.operand], width));
    Value all = emit_pointwise(kernel_, costly->second.node, {concatenated(parts)}, {});
    for (int64_t first = 0; Point &point : points) {
      point.values.push_back(shuffled(all, all, axis_range(first, first + width)));
      first += width;
    }
  }
  Values results;
  for (const Point &point : points) results.push_back(point.values.back());
  return results;
}

void Epilogue::emit_together(std::span<const Expression::Place> places) const {
  // Each chain takes a few registers, beside the constants that all share.
  constexpr int64_t registers_per_chain = 8;
  int64_t most = output_.base.code->target.vector_registers / registers_per_chain;
  while (!places.empty()) {
    auto other_width = std::ranges::find_if(places, [&](const Expression::Place &place) {
      return place.lanes.width != places[0].lanes.width;
    });
    int64_t run = other_width - places.begin();
    auto count = static_cast<size_t>(ceil_divide(run, ceil_divide(run, most)));
    Values results = expression_.emit_together(places.first(count));
    for (size_t i = 0; i < count; ++i)
      store(output_, places[i].position, places[i].lanes, results[i]);
    places = places.subspan(count);
  }
}

bool Expression::is_plain_along(int64_t axis, const Access &output) const {
  return loads_plainly_along(axis) && output.view.strides[axis] == 1;
}

bool Expression::loads_plainly_along(int64_t axis) const {
  auto repeats = [&](const StridedView &view) { return view.strides[axis] == 0; };
  return axis != no_axis && !computes_indices_ && std::ranges::all_of(index_views_, repeats) &&
         std::ranges::all_of(views_, [&](const StridedView &view) {
           return repeats(view) || view.strides[axis] == 1;
         });
}

size_t Expression::add(const Tensor &tensor) {
  if (auto known = numbers_.find(id_of(tensor)); known != numbers_.end()) return known->second;
  Step step = step_for(tensor);
  steps_.push_back(std::move(step));
  return numbers_[id_of(tensor)] = steps_.size() - 1;
}

Access Expression::follow(Access access) {
  access.view = access.view.broadcast(shape_);
  views_.push_back(access.view);
  ++cost_;
  return access;
}

Expression::Step Expression::step_for(const Tensor &tensor) {
  std::optional<Node> node = producer_of(tensor);
  Role role = node ? role_of(*node) : Role::outside;
  if (is_fusion_root(role)) return [](const Point &point) { return point.root_result; };
  if (node && role == Role::lookup)
    return node->is<ops::Take>() ? gather_step(*node) : counting_step(*node);
  if (node && role == Role::pointwise) {
    std::vector<size_t> operands;
    for (const Tensor &operand : node->operands()) operands.push_back(add(operand));
    cost_ += pointwise_cost(*node);
    if (is_long_chain(*node)) costly_steps_.emplace(steps_.size(), CostlyStep{*node, operands[0]});
    return [&kernel = kernel_, node = *node, operands](const Point &point) {
      Values values;
      for (size_t operand : operands) values.push_back(point.values[operand]);
      return emit_pointwise(kernel, node, values, point.lanes.mask);
    };
  }
  if (Value value = scalar_constant(kernel_.code, kernel_.region, tensor))
    return [value](const Point &) { return value; };
  operands_.push_back(follow(kernel_.read(tensor)));
  return [number = operands_.size() - 1](const Point &point) {
    return load(point.operands[number], point.position, point.lanes);
  };
}

Expression::Step Expression::gather_step(const Node &node) {
  auto op = ops::Take::read(node.args());
  int64_t axis = normalize_axis(op.axis, op.x.rank());
  Access table = kernel_.read(op.x);
  Dim entry_stride = table.view.strides[axis];
  // Over the result's shape, the indices vary along their own axes, and the table along the others.
  Shape before = sublist(table.view.strides, 0, axis);
  Shape after = sublist(table.view.strides, axis + 1, op.x.rank());
  table.view.strides = joined(before, Shape(op.indices.rank(), 0), after);
  table.view.shape = node.result().shape();
  cost_ += 16;
  Lookup lookup{kernel_,
                follow(table),
                {},
                entry_stride,
                op.x.dim(axis),
                node.source_loc(),
                is_counting(kernel_.region, op.x)};
  if (std::optional<Node> source = producer_of(op.indices);
      source && role_of(*source) == Role::pointwise) {
    computes_indices_ = true;
    return [lookup, step = add(op.indices)](const Point &point) {
      return lookup.emit(point.position, point.lanes, point.values[step]);
    };
  }
  Access indices = kernel_.read(op.indices);
  indices.view.shape = table.view.shape;
  indices.view.strides =
      joined(Shape(before.size(), 0), indices.view.strides, Shape(after.size(), 0));
  lookup.indices = follow(indices);
  index_views_.push_back(lookup.indices.view);
  return [lookup](const Point &point) { return lookup.emit(point.position, point.lanes); };
}

Expression::Step Expression::counting_step(const Node &node) {
  StridedView view = follow({{}, StridedView::dense(node.result().shape())}).view;
  computes_indices_ = true;
  std::optional<ops::Sizes> sizes = node.as<ops::Sizes>();
  return [=, &code = kernel_.code](const Point &point) {
    Value first = point.position.offset_in(code, view);
    Value index =
        first + code.lane_numbers(point.lanes.width) * code.size(point.lanes.stride_in(view));
    if (!sizes) return index;
    Value chosen = code.size(0);
    for (int64_t i = 0; i < std::ssize(sizes->values); ++i)
      chosen = select(equal_to(index, i), code.size(sizes->values[i]), chosen);
    return chosen;
  };
}

} // namespace sartor::codegen::cpu
