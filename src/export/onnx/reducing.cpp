// Reductions, prefix scans, matmuls, and the ops that sort or select.
#include "export/onnx/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx_out {
namespace {

using namespace ops;
using Tensors = std::vector<Tensor>;

/// Flips the top bit of a uint64 that is carried as int64, so that signed comparison gives the
/// unsigned order. This is its own inverse.
Value in_order(Emitter &e, const Value &carried, DType dtype) {
  return dtype == DType::uint64 ? e.op("BitwiseXor", {carried, e.integer(INT64_MIN)}) : carried;
}

Value any_along(Emitter &e, const Value &flags, const Ints &axes) {
  Value most = e.op("ReduceMax", {e.cast(flags, DType::uint8), e.integers(axes)});
  return e.cast(most, DType::boolean);
}

Value reduced(Emitter &e, const Reduce &op, const Node &) {
  if (op.axes.empty()) return e(op.x);
  DType dtype = op.x.dtype();
  Value x = e.carried(op.x);
  if (op.kind == ReduceKind::sum || op.kind == ReduceKind::prod)
    return e.cast(
        e.op(op.kind == ReduceKind::sum ? "ReduceSum" : "ReduceProd", {x, e.integers(op.axes)}),
        dtype);
  bool is_max = op.kind == ReduceKind::max;
  Value best =
      e.op(is_max ? "ReduceMax" : "ReduceMin", {in_order(e, x, dtype), e.integers(op.axes)});
  best = in_order(e, best, dtype);
  // ONNX does not define whether a NaN propagates.
  if (is_float(dtype))
    return e.where(any_along(e, e.test("IsNaN", {x}), op.axes), e.number(NAN, dtype), best);
  // Over no elements, ONNX gives the limit of the carrier type and not of `dtype`.
  if (x.dtype != dtype && dtype != DType::uint64)
    best = e.op(is_max ? "Max" : "Min",
                {best, e.constant(converted(identity_of(op.kind, dtype), x.dtype))});
  return e.cast(best, dtype);
}

bool averages_elements(const Mean &op) {
  Ints axes = resolve_axes(op.axis, op.x.rank());
  return is_common_float(op.x) && !axes.empty() &&
         provably_at_most(1, element_count(permute(op.x.shape(), axes)));
}

Value averaged(Emitter &e, const Mean &op, const Node &) {
  return e.op("ReduceMean", {e(op.x), e.integers(resolve_axes(op.axis, op.x.rank()))},
              {{"keepdims", op.keepdims}});
}

template <typename Op>
Rule first_index(const char *type) {
  return rule<Op>(
      [](const Op &op) { return op.axis.list && op.x.dtype() == DType::float32; },
      [=](Emitter &e, const Op &op, const Node &node) {
        int64_t axis = op.axis.list->front();
        Value is_nan = e.test("IsNaN", {e(op.x)});
        Value nan = e.op(DType::int64, "ArgMax", {e.cast(is_nan, DType::uint8)}, {{"axis", axis}});
        Value best = e.op(DType::int64, type, {e(op.x)}, {{"axis", axis}});
        return e.reshape(e.where(any_along(e, is_nan, {axis}), nan, best), node.result().shape());
      });
}

Value running_sum(Emitter &e, const PrefixScan &op, const Node &) {
  return e.cast(e.op("CumSum", {e.carried(op.x), e.integer(op.axis)},
                     {{"exclusive", op.exclusive}, {"reverse", op.reverse}}),
                op.x.dtype());
}

Tensor combined(ReduceKind kind, const Tensor &a, const Tensor &b) {
  if (kind == ReduceKind::prod) return a * b;
  if (kind == ReduceKind::min) return minimum(a, b);
  Tensor larger = maximum(a, b);
  if (kind == ReduceKind::max) return larger;
  Tensor gap = abs(a - b); // NaN for equal infinities.
  return larger + log1p(exp(-where(equal(a, b), 0, gap)));
}

Tensor running_total(const PrefixScan &op) {
  const Tensor &x = op.x;
  Ints order = joined(Ints{op.axis}, axis_range(0, op.axis), axis_range(op.axis + 1, x.rank()));
  Tensor rows = transpose(op.reverse ? flip(x, op.axis) : x, order);
  Tensor first = constant(graph_of(x), identity_of(op.kind, x.dtype()));
  first = broadcast_to(first, sublist(rows.shape(), 1, x.rank()));
  Tensor totals =
      scan_steps(x.dim(op.axis), {first}, [&](const Tensor &step, const Tensors &total) {
        Tensor next = combined(op.kind, total[0], take(rows, step, 0));
        return Tensors{next, op.exclusive ? total[0] : next};
      })[1];
  totals = transpose(totals, inverse_permutation(order));
  return op.reverse ? flip(totals, op.axis) : totals;
}

Value product(Emitter &e, const Tensor &x1, const Tensor &x2) {
  return e.cast(e.op("MatMul", {e.carried(x1), e.carried(x2)}), x1.dtype());
}

/// The operand of a TopK or a Unique: a NaN, which ONNX does not order, becomes `nan`.
Value sort_key(Emitter &e, const Tensor &tensor, double nan) {
  Value x = in_order(e, e.carried(tensor), tensor.dtype());
  return is_float(x.dtype) ? e.where(e.test("IsNaN", {x}), e.number(nan, x.dtype), x) : x;
}

Value ordered(Emitter &e, const OrderRows &op, const Node &) {
  auto top = [&](const Value &keys, const Dim &count, bool largest) {
    return e.op({keys.dtype, DType::int64}, "TopK", {keys, e.sizes({count})},
                {{"largest", largest}})[1];
  };
  Value keys = sort_key(e, op.x, op.descending ? -HUGE_VAL : HUGE_VAL);
  if (!is_float(op.x.dtype())) return top(keys, op.count, op.descending);
  // TopK puts the earlier of two equal keys first, so the NaNs are first moved behind the
  // infinities.
  Attributes last{{"axis", -1}};
  Value numbers_first = top(e.cast(e.test("IsNaN", {e(op.x)}), DType::int32), op.x.dim(-1), false);
  Value places = top(e.op("GatherElements", {keys, numbers_first}, last), op.count, op.descending);
  return e.op("GatherElements", {numbers_first, places}, last);
}

/// The vector padded with zeros to length `room`, and its original length.
Values with_count(Emitter &e, const Value &vector, const Dim &room) {
  Value count = e.op(DType::int64, "Shape", {vector});
  Value pads =
      e.op("Concat", {e.integers({0}), e.op("Sub", {e.sizes({room}), count})}, {{"axis", 0}});
  return {e.op("Pad", {vector, pads}), count};
}

Values true_places(Emitter &e, const TruePositions &op, const Node &node) {
  const Dim &room = node.result().dim(0);
  Value places = e.op(DType::int64, "NonZero", {e.reshape(e(op.flags), {room})});
  return with_count(e, e.op("Squeeze", {places, e.integers({0})}), room);
}

Values distinct(Emitter &e, const DistinctRows &op, const Node &) {
  const Dim &rows = op.x.dim(0);
  Value keys =
      e.cast(sort_key(e, op.x, HUGE_VAL), is_float(op.x.dtype()) ? DType::float64 : DType::int64);
  if (is_float(op.x.dtype())) {
    // Each key is followed by an is-NaN flag, and a row that must differ from all others by its
    // index.
    Value is_nan = e.test("IsNaN", {e(op.x)});
    Shape column{rows, op.x.dim(1), 1};
    Value pairs =
        e.op("Concat", {e.reshape(keys, column), e.reshape(e.cast(is_nan, keys.dtype), column)},
             {{"axis", 2}});
    keys = e.reshape(pairs, {rows, op.x.dim(1) * 2});
    if (!op.equal_nan) {
      Value numbers =
          e.reshape(e.op("Range", {e.integer(0), e.size(rows), e.integer(1)}), {rows, 1});
      numbers = e.where(any_along(e, is_nan, {1}), numbers, e.integer(0));
      keys = e.op("Concat", {keys, e.cast(numbers, keys.dtype)}, {{"axis", 1}});
    }
  }
  Values found = e.op({keys.dtype, DType::int64, DType::int64, DType::int64}, "Unique", {keys},
                      {{"axis", 0}, {"sorted", op.sorted}});
  Values firsts = with_count(e, found[1], rows);
  return {firsts[0], found[2], with_count(e, found[3], rows)[0], firsts[1]};
}

Values surviving(Emitter &e, const SurvivingBoxes &op, const Node &node) {
  auto limit = [&](const Tensor &value, DType dtype) {
    return value ? e.reshape(e.cast(e(value), dtype), {1}) : Value();
  };
  Value kept =
      e.op(DType::int64, "NonMaxSuppression",
           {e(op.boxes), e(op.scores), limit(op.max_per_class, DType::int64),
            limit(op.iou_threshold, DType::float32), limit(op.score_threshold, DType::float32)},
           {{"center_point_box", op.centered}});
  Value places = e.op("Mul", {kept, e.sizes(row_major_strides(op.scores.shape()))});
  return with_count(e, e.op("ReduceSum", {places, e.integers({1})}, {{"keepdims", 0}}),
                    node.result().dim(0));
}

Value transformed(Emitter &e, const FourierRows &op, const Node &) {
  Shape rows{element_count(sublist(op.x.shape(), 0, op.x.rank() - 2)), op.x.dim(-2), 2};
  Value y = e.op("DFT", {e.cast(e.reshape(e(op.x), rows), DType::float64), {}, e.integer(1)},
                 {{"inverse", op.inverse}});
  if (op.inverse) y = e.op("Mul", {y, e.cast(e.size(rows[1]), y.dtype)});
  return e.reshape(e.cast(y, op.x.dtype()), op.x.shape());
}

} // namespace

std::vector<Rule> reducing_rules() {
  return {
      rule<Reduce>(reduced),
      rule<Mean>(averages_elements, averaged),
      first_index<Argmax>("ArgMax"),
      first_index<Argmin>("ArgMin"),
      rule<PrefixScan>([](const PrefixScan &op) { return op.kind == ReduceKind::sum; },
                       running_sum),
      lowering<PrefixScan>(running_total),
      rule<Matmul>([](const Matmul &op) { return is_common_float(op.x1); },
                   [](Emitter &e, const Matmul &op, auto &) { return product(e, op.x1, op.x2); }),
      rule<BatchMatmul>(
          [](Emitter &e, const BatchMatmul &op, auto &) { return product(e, op.x1, op.x2); }),
      rule<Det>([](const Det &op) { return is_float(op.a.dtype()); },
                [](Emitter &e, const Det &op, auto &) { return e.op("Det", {e(op.a)}); }),
      rule<OrderRows>(ordered),
      rule<TruePositions>(true_places),
      rule<DistinctRows>(distinct),
      rule<SurvivingBoxes>(
          [](const SurvivingBoxes &op) { return op.boxes.dtype() == DType::float32; }, surviving),
      rule<FourierRows>(transformed),
  };
}

} // namespace sartor::onnx_out
