// Data movement ops. If the rank exceeds the target's limit, an op works on one axis at a time,
// with the other axes merged.
#include "npu/lower/emitter.h"
#include "npu/lower/expansions.h"

namespace sartor::tosa {
namespace {

/// A value, and the shape that it stands for.
struct Shaped {
  ValueId along(Emitter &e, int64_t axis) const {
    return e.reshaped(value, three_parts(shape, axis, axis + 1));
  }
  void resize(Emitter &e, int64_t axis, ValueId result) {
    shape[axis] = e.shape(result)[1];
    value = result;
  }

  ValueId value;
  Ints shape;
};

Emitted transposing(Emitter &e, const Node &node) {
  auto op = ops::Transpose::read(node.args());
  Ints order = permutation_of(op), shape = sizes_of(op.x);
  // Drop axes of size 1 and merge axes that stay adjacent, since accelerators support only rank 4.
  for (int64_t i = std::ssize(order) - 1;
       i >= 0 && std::ssize(order) > std::min<int64_t>(e.target.max_rank(), 4); --i) {
    int64_t axis = order[i];
    if (shape[axis] != 1 && (i == 0 || order[i - 1] != axis - 1)) continue;
    if (axis > 0) shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
    order.erase(order.begin() + i);
    for (int64_t &other : order) other -= other > axis ? 1 : 0;
    i = std::ssize(order);
  }
  if (e.fits(shape)) return e.transposed(e.of(op.x, shape), order);
  ValueId x = e.of(op.x);
  for (Ints now = axis_range(0, std::ssize(order)); now != order;) {
    auto place = std::ranges::mismatch(now, order).in1;
    auto wanted = std::ranges::find(now, order[place - now.begin()]);
    Ints outer = three_parts(permute(shape, now), place - now.begin(), wanted - now.begin());
    x = e.transposed(e.reshaped(x, {outer[0], outer[1], shape[*wanted], outer[2] / shape[*wanted]}),
                     {0, 2, 1, 3});
    std::rotate(place, wanted, wanted + 1);
  }
  return x;
}

ValueId repeated(Emitter &e, Shaped x, const Ints &multiples) {
  if (e.fits(x.shape)) return e.tiled(e.reshaped(x.value, x.shape), multiples);
  for (int64_t axis = std::ssize(multiples) - 1; axis >= 0; --axis)
    if (multiples[axis] > 1) x.resize(e, axis, e.tiled(x.along(e, axis), {1, multiples[axis], 1}));
  return x.value;
}

ValueId broadcast_value(Emitter &e, ValueId x, const Ints &from, Ints to) {
  Ints shape = joined(Ints(to.size() - from.size(), 1), from);
  for (size_t i = 0; i < to.size(); ++i) to[i] /= shape[i];
  return repeated(e, {x, shape}, to);
}

Emitted broadcasting(Emitter &e, const Node &node) {
  Tensor x = node.operands()[0];
  return broadcast_value(e, e.of(x), sizes_of(x), sizes_of(node.result()));
}

Emitted tiling(Emitter &e, const Node &node) {
  Tensor x = node.operands()[0];
  Ints multiples = sizes_of(node.result());
  Ints shape = joined(Ints(multiples.size() - x.rank(), 1), sizes_of(x));
  for (size_t i = 0; i < shape.size(); ++i) multiples[i] /= shape[i];
  return repeated(e, {e.of(x), shape}, multiples);
}

/// From [outer, (count - 1) * step + 1, inner], every `step`th entry.
ValueId thinned(Emitter &e, ValueId x, int64_t count, int64_t step) {
  Ints parts = e.shape(x);
  ValueId rows = e.reshaped(e.padded(x, {0, 0, 0, step - 1, 0, 0}, e.like(x, 0)),
                            {parts[0] * count, step, parts[2]});
  return e.reshaped(e.sliced(rows, {0, 0, 0}, {parts[0] * count, 1, parts[2]}),
                    {parts[0], count, parts[2]});
}

Emitted extracting(Emitter &e, const Node &node) {
  auto op = ops::SliceView::read(node.args());
  if (!to_static(op.starts))
    throw Inexpressible{"a slice with fixed bounds", to_text(op.starts),
                        "`take` can pick by indices"};
  Ints starts = evaluate(op.starts, {}), counts = evaluate(op.sizes, {}), spans;
  for (size_t i = 0; i < starts.size(); ++i) {
    spans.push_back((counts[i] - 1) * std::abs(op.steps[i]) + 1);
    if (op.steps[i] < 0) starts[i] -= spans[i] - 1;
  }
  Shaped x{e.of(op.x), sizes_of(op.x)};
  if (e.fits(x.shape)) x = {e.sliced(e.whole(op.x), starts, spans), spans};
  for (int64_t axis = 0; axis < op.x.rank(); ++axis) {
    Ints parts = three_parts(x.shape, axis, axis + 1);
    if (parts[1] != spans[axis])
      x.resize(e, axis,
               e.sliced(x.along(e, axis), {0, starts[axis], 0}, {parts[0], spans[axis], parts[2]}));
    if (spans[axis] != counts[axis])
      x.resize(e, axis, thinned(e, x.along(e, axis), counts[axis], std::abs(op.steps[axis])));
    if (op.steps[axis] < 0 && counts[axis] > 1)
      x.value = e.unary(Code::reverse, x.along(e, axis), {.axis = 1});
  }
  return x.value;
}

Emitted padding(Emitter &e, const Node &node) {
  auto op = ops::PadConstant::read(node.args());
  ValueId value = e.of(op.value);
  if (element_count(op.x.shape()) == 0)
    return broadcast_value(e, value, {}, sizes_of(node.result()));
  Ints pads;
  for (int64_t axis = 0; axis < op.x.rank(); ++axis)
    pads = joined(pads, evaluate({op.before[axis], op.after[axis]}, {}));
  Shaped x{e.of(op.x), sizes_of(op.x)};
  bool takes_value = e.module[value].data || e.target.has("dynamic");
  if (e.fits(x.shape) && takes_value) return e.padded(e.whole(op.x), pads, value);
  for (int64_t axis = 0; axis < op.x.rank(); ++axis) {
    if (pads[2 * axis] + pads[2 * axis + 1] == 0) continue;
    ValueIds parts{x.along(e, axis)};
    Ints sizes = e.shape(parts[0]);
    for (int64_t end : {0, 1})
      if (int64_t count = pads[2 * axis + end]; count > 0)
        parts.insert(end == 0 ? parts.begin() : parts.end(),
                     e.tiled(e.reshaped(value, {1, 1, 1}), {sizes[0], count, sizes[2]}));
    x.resize(e, axis, e.joined_along(parts, 1));
  }
  return x.value;
}

Emitted concatenating(Emitter &e, const Node &node) {
  auto op = ops::Concatenate::read(node.args());
  int64_t axis = normalize_axis(op.axis, node.result().rank());
  bool fits = e.fits(sizes_of(node.result()));
  ValueIds parts;
  for (const Tensor &x : op.arrays)
    if (x.dim(axis) != 0)
      parts.push_back(fits ? e.whole(x) : e.of(x, three_parts(sizes_of(x), axis, axis + 1)));
  return e.joined_along(parts, fits ? axis : 1);
}

/// The indices as int32 of `shape`, with negative ones wrapped for an axis of `length`.
ValueId positions(Emitter &e, const Tensor &indices, const Ints &shape, int64_t length) {
  if (std::optional<Array> known = e.facts.constants.of(indices)) {
    Ints values = get_elements<int64_t>(*known);
    for (int64_t &value : values)
      value = std::clamp<int64_t>(value < 0 ? value + length : value, -1, INT32_MAX);
    return e.module.add_constant(converted(Array::from(values, shape), DType::int32));
  }
  ValueId x = e.widened(e.of(indices, shape), indices.dtype());
  if (e.facts.ranges.of(indices).lowest >= 0) return x;
  // The sign, shifted down, is 1 for a negative index. This needs no comparison, which PRO-FP
  // lacks.
  ValueId is_negative = e.binary(Code::logical_right_shift, x, e.like(x, 31));
  return e.binary(Code::add, x,
                  e.binary(Code::mul, is_negative, e.like(x, static_cast<double>(length))));
}

/// GATHER and SCATTER have no bools.
ValueId as_numbers(Emitter &e, ValueId x) {
  return e.dtype(x) == DType::boolean ? e.cast(x, DType::int8) : x;
}

Emitted taking(Emitter &e, const Node &node) {
  auto op = ops::Take::read(node.args());
  int64_t axis = normalize_axis(op.axis, op.x.rank()), count = element_count(sizes_of(op.indices));
  Ints parts = three_parts(sizes_of(op.x), axis, axis + 1);
  ValueId x = e.of(op.x, parts);
  ValueId indices = positions(e, op.indices, {1, count}, parts[1]);
  if (std::optional<Array> known = e.module[indices].data) {
    Ints values = get_elements<int64_t>(*known);
    if (values == axis_range(values[0], values[0] + count))
      return e.sliced(x, {0, values[0], 0}, {parts[0], count, parts[2]});
  }
  x = as_numbers(e, x);
  return e.narrowed(e.add(Code::gather, {x, e.tiled(indices, {parts[0], 1})}, e.dtype(x),
                          {parts[0], count, parts[2]}),
                    op.x.dtype());
}

/// Whether SCATTER does the op: it sets whole rows, each at most once.
bool is_plain_scatter(Emitter &e, const ops::ScatterUpdate &op) {
  int64_t count = op.updates.dim(op.axis).value(), length = op.x.dim(op.axis).value();
  if (op.kind != ReduceKind::set || op.indices.rank() != op.x.rank() ||
      op.indices.dim(op.axis) != count || element_count(op.indices.shape()) != count)
    return false;
  std::optional<Array> known = e.facts.constants.of(op.indices);
  std::set<int64_t> places;
  for (int64_t index : known ? get_elements<int64_t>(*known) : Ints{0})
    places.insert(index < 0 ? index + length : index);
  return std::ssize(places) == count;
}

Emitted depositing(Emitter &e, const Node &node) {
  auto op = ops::ScatterUpdate::read(node.args());
  if (element_count(op.updates.shape()) == 0) return e.expanded_one(node, [&] { return op.x; });
  if (!is_plain_scatter(e, op))
    return e.expanded_one(node, [&] { return expand_scatter_update(op); });
  Ints parts = three_parts(sizes_of(op.x), op.axis, op.axis + 1);
  int64_t count = op.updates.dim(op.axis).value();
  ValueIds inputs{as_numbers(e, e.of(op.x, parts)),
                  e.tiled(positions(e, op.indices, {1, count}, parts[1]), {parts[0], 1}),
                  as_numbers(e, e.of(op.updates, {parts[0], count, parts[2]}))};
  return e.narrowed(e.add(Code::scatter, inputs, e.dtype(inputs[0]), parts), op.x.dtype());
}

} // namespace

EmitRules moving_emitters() {
  using namespace ops;
  return {
      {&BroadcastTo::def, broadcasting},
      {&Concatenate::def, concatenating},
      {&ScatterUpdate::def, depositing},
      {&SliceView::def, extracting},
      {&PadConstant::def, padding},
      {&Reshape::def, [](Emitter &e, const Node &node) { return e.of(node.operands()[0]); }},
      {&SlidingWindows::def,
       [](Emitter &e, const Node &node) {
         return e.expanded_one(node,
                               [&] { return expand_windows(SlidingWindows::read(node.args())); });
       }},
      {&Take::def, taking},
      {&Tile::def, tiling},
      {&Transpose::def, transposing},
  };
}

} // namespace sartor::tosa
