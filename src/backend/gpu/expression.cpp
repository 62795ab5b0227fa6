#include "backend/gpu/expression.h"

#include "backend/common/elementwise.h"
#include "passes/fusion/roles.h"

namespace sartor::codegen::gpu {
namespace {

/// A size as a full int64, passed as two int32 arguments.
Value wide_size(Code &code, const Dim &size) {
  if (size.is_constant()) return code.number(size.value(), DType::int64);
  constexpr int64_t word = int64_t{1} << 32;
  Value high = convert(code.size(size / word), DType::int64) << 32;
  return high + convert(code.size(size % word - word / 2), DType::int64) + word / 2;
}

} // namespace

Expression::Expression(const Region &region, const Tensor &root, Shape shape, Tensor held)
    : region_(region), shape_(std::move(shape)), held_(std::move(held)) {
  add(root);
}

Value Expression::emit(Kernel &kernel, const Position &position, const Given &given) const {
  Point point{kernel, position, given, {}};
  for (const Step &step : steps_) point.values.push_back(step(point));
  return point.values.back();
}

size_t Expression::add(const Tensor &tensor) {
  if (auto known = numbers_.find(id_of(tensor)); known != numbers_.end()) return known->second;
  Step step = step_for(tensor);
  steps_.push_back(std::move(step));
  return numbers_[id_of(tensor)] = steps_.size() - 1;
}

StridedView Expression::follow(const StridedView &view) {
  return views_.emplace_back(view.broadcast(shape_));
}

Expression::Step Expression::step_for(const Tensor &tensor) {
  std::optional<Node> node = producer_of(tensor);
  Role role = node ? role_of(*node) : Role::outside;
  if (is_fusion_root(role)) return [](const Point &point) { return point.given.fusion_root; };
  if (role == Role::lookup)
    return node->is<ops::Take>() ? gather_step(*node) : counting_step(*node);
  if (role == Role::pointwise) {
    std::vector<size_t> operands;
    for (const Tensor &operand : node->operands()) operands.push_back(add(operand));
    return [node = *node, operands](const Point &point) {
      Values values;
      for (size_t operand : operands) values.push_back(point.values[operand]);
      return emit_elementwise(node, values, std::bind_front(&Kernel::fail_where, &point.kernel));
    };
  }
  auto [outer, view] = region_.resolve(tensor);
  if (held_ && outer.is(held_)) return [](const Point &point) { return point.given.held; };
  if (match<ops::Constant>(outer) && element_count(outer.shape()) == 1)
    return [&region = region_, tensor](const Point &point) {
      return scalar_constant(point.kernel.code, region, tensor);
    };
  return load_step(outer, view);
}

Expression::Step Expression::load_step(const Tensor &outer, const StridedView &view) {
  return [outer, followed = follow(view)](const Point &point) {
    return point.kernel.read(outer).load(point.position.offset_in(point.kernel.code, followed));
  };
}

Expression::Step Expression::gather_step(const Node &node) {
  auto op = ops::Take::read(node.args());
  int64_t axis = normalize_axis(op.axis, op.x.rank());
  auto [table, view] = region_.resolve(op.x);
  // Over the result's shape, the indices move along their own axes, and the table along the others.
  Shape shape = node.result().shape();
  Shape before = sublist(view.strides, 0, axis),
        after = sublist(view.strides, axis + 1, op.x.rank());
  StridedView entries =
      follow({shape, joined(before, Shape(op.indices.rank(), 0), after), view.offset});
  Step indices;
  if (std::optional<Node> source = producer_of(op.indices);
      source && role_of(*source) == Role::pointwise) {
    indices = [step = add(op.indices)](const Point &point) { return point.values[step]; };
  } else {
    auto [outer, picks] = region_.resolve(op.indices);
    indices = load_step(
        outer, {shape, joined(Shape(before.size(), 0), picks.strides, Shape(after.size(), 0)),
                picks.offset});
  }
  return [=, table = table, stride = view.strides[axis]](const Point &point) {
    Shader &code = point.kernel.code;
    Value index = point.kernel.checked_index(indices(point), node.source_loc(), op.x.dim(axis));
    auto entry = [&] {
      Value first = point.position.offset_in(code, entries);
      return Values{point.kernel.read(table).load(first + max(index, 0) * code.size(stride))};
    };
    return code.branch(0 <= index, entry, [&] { return Values{code.number(0, table.dtype())}; })[0];
  };
}

Expression::Step Expression::counting_step(const Node &node) {
  StridedView view = follow(StridedView::dense(node.result().shape()));
  return [view, sizes = node.as<ops::Sizes>()](const Point &point) {
    Shader &code = point.kernel.code;
    Value index = point.position.offset_in(code, view);
    if (!sizes) return convert(index, DType::int64);
    Value chosen = code.number(0, DType::int64);
    for (int64_t i = 0; i < std::ssize(sizes->values); ++i) {
      Value size = wide_size(code, sizes->values[i]);
      chosen = select(equal_to(index, i), size, chosen);
    }
    return chosen;
  };
}

} // namespace sartor::codegen::gpu
