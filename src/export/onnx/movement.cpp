// Ops that make, pick and rearrange elements.
#include "export/onnx/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx_out {
namespace {

using namespace ops;

/// Casts `x` to a type that ONNX's data movement ops accept.
Value movable(Emitter &e, const Tensor &x) { return is_native(x.dtype()) ? e(x) : e.carried(x); }

/// `move` takes the emitter, the op, and its operand `x`.
template <typename Op, typename Move>
Rule moving(Move move) {
  return rule<Op>([=](Emitter &e, const Op &op, const Node &node) {
    return e.cast(move(e, op, movable(e, op.x), node.result().shape()), op.x.dtype());
  });
}

Value extracted(Emitter &e, const SliceView &op, Value x, const Shape &) {
  Shape starts, ends;
  Ints axes, steps, reversed;
  for (int64_t axis = 0; axis < op.x.rank(); ++axis) {
    int64_t step = op.steps[axis];
    if (step == 1 && op.starts[axis] == 0 && op.sizes[axis] == op.x.dim(axis)) continue;
    // Slice reads -1 as the last element, so a backward slice is taken forwards and then reversed.
    starts.push_back(op.starts[axis] + (step > 0 ? 0 : (op.sizes[axis] - 1) * step));
    ends.push_back(step > 0 ? op.starts[axis] + op.sizes[axis] * step : op.starts[axis] + 1);
    axes.push_back(axis);
    steps.push_back(std::abs(step));
    if (step < 0) reversed.push_back(axis);
  }
  if (!axes.empty())
    x = e.op("Slice", {x, e.sizes(starts), e.sizes(ends), e.integers(axes), e.integers(steps)});
  if (reversed.empty()) return x;
  Value back = e.integers(Ints(reversed.size(), -1));
  return e.op("Slice",
              {x, back, e.integers(Ints(reversed.size(), INT64_MIN)), e.integers(reversed), back});
}

bool is_forward(const Slice &op) {
  return !op.starts.empty() && is_native(op.x.dtype()) &&
         std::ranges::all_of(op.steps, [](int64_t step) { return step > 0; });
}

Value sliced(Emitter &e, const Slice &op, const Node &) {
  return e.op("Slice", {e(op.x), e.sizes(op.starts), e.sizes(op.ends),
                        op.axes.empty() ? Value() : e.integers(op.axes),
                        op.steps.empty() ? Value() : e.integers(op.steps)});
}

Value concatenated(Emitter &e, const Concatenate &op, const Node &node) {
  Values parts;
  for (const Tensor &part : op.arrays) parts.push_back(movable(e, part));
  return e.cast(e.op("Concat", parts, {{"axis", op.axis}}), node.result().dtype());
}

Value padded(Emitter &e, const PadConstant &op, const Node &) {
  if (joined(op.before, op.after) == Shape(2 * op.before.size(), 0)) return e(op.x);
  return e.cast(
      e.op("Pad", {e.carried(op.x), e.sizes(joined(op.before, op.after)), e.carried(op.value)}),
      op.x.dtype());
}

Value deposited(Emitter &e, const ScatterUpdate &op, const Node &) {
  const std::map<ReduceKind, std::string> reductions{{ReduceKind::set, "none"},
                                                     {ReduceKind::sum, "add"},
                                                     {ReduceKind::prod, "mul"},
                                                     {ReduceKind::max, "max"},
                                                     {ReduceKind::min, "min"}};
  DType dtype = is_integer(op.x.dtype()) && is_native(op.x.dtype())
                    ? op.x.dtype()
                    : computed_type(carrier_of(op.x.dtype()));
  Value indices = e(op.indices);
  if (op.indices.shape() != op.updates.shape())
    indices = e.op("Expand", {indices, e.sizes(op.updates.shape())});
  auto scatter = [&](const Value &x, const Value &updates, ReduceKind kind) {
    return e.op("ScatterElements", {x, indices, updates},
                {{"axis", op.axis}, {"reduction", reductions.at(kind)}});
  };
  Value x = e.cast(e(op.x), dtype);
  Value updates = e.cast(e(op.updates), dtype);
  Value result = scatter(x, updates, op.kind);
  if (is_float(dtype) && (op.kind == ReduceKind::max || op.kind == ReduceKind::min)) {
    // ONNX does not define whether a NaN propagates.
    auto nans = [&](const Value &numbers) {
      return e.cast(e.test("IsNaN", {numbers}), DType::uint8);
    };
    result = e.where(e.cast(scatter(nans(x), nans(updates), ReduceKind::max), DType::boolean),
                     e.number(NAN, dtype), result);
  }
  return e.cast(result, op.x.dtype());
}

} // namespace

std::vector<Rule> movement_rules() {
  using Result = const Shape &;
  return {
      rule<Sizes>([](Emitter &e, const Sizes &op, auto &) { return e.sizes(op.values); }),
      rule<Iota>([](Emitter &e, const Iota &op, auto &) {
        return e.op("Range", {e.integer(0), e.size(op.count), e.integer(1)});
      }),
      moving<Reshape>([](Emitter &e, const Reshape &op, const Value &x, Result shape) {
        return shape == op.x.shape() ? x : e.reshape(x, shape);
      }),
      moving<Transpose>([](Emitter &e, const Transpose &op, const Value &x, Result) {
        Ints order = permutation_of(op);
        return std::ranges::is_sorted(order) ? x : e.op("Transpose", {x}, {{"perm", order}});
      }),
      moving<BroadcastTo>([](Emitter &e, const BroadcastTo &op, const Value &x, Result shape) {
        return shape == op.x.shape() ? x : e.op("Expand", {x, e.sizes(shape)});
      }),
      moving<Take>([](Emitter &e, const Take &op, const Value &x, Result) {
        return e.op("Gather", {x, e(op.indices)}, {{"axis", op.axis}});
      }),
      moving<SliceView>(extracted),
      rule<Slice>(is_forward, sliced),
      rule<Concatenate>(concatenated),
      rule<PadConstant>(padded),
      rule<ScatterUpdate>(deposited),
  };
}

} // namespace sartor::onnx_out
