// Reductions, prefix scans, sorting and Fourier transforms.
#include "npu/lower/emitter.h"
#include "npu/lower/expansions.h"

#include <bit>

namespace sartor::tosa {
namespace {

/// Adjacent axes are reduced by one operator.
ValueId reduced(Emitter &e, Code code, ValueId x, Ints shape, const Ints &axes) {
  for (auto last = axes.rbegin(); last != axes.rend();) {
    int64_t end = *last + 1, first = end;
    while (last != axes.rend() && *last == first - 1) first = *last++;
    Ints parts = three_parts(shape, first, end);
    std::fill(shape.begin() + first, shape.begin() + end, 1);
    if (parts[1] == 1) continue;
    bool is_at_hand = parts[2] == 1 && e.shape(x).back() == parts[1];
    if (!is_at_hand) x = e.reshaped(x, parts);
    Ints result = e.shape(x);
    int64_t axis = is_at_hand ? std::ssize(result) - 1 : 1;
    result[axis] = 1;
    x = e.add(code, {x}, e.dtype(x), result, {.axis = axis});
  }
  return x;
}

/// TOSA has no REDUCE_PRODUCT for integers, so this takes the last element of a prefix scan.
Tensor integer_product(const ops::Reduce &op) {
  Tensor x = op.x;
  for (int64_t axis : op.axes)
    x = slice(prefix_scan(x, ReduceKind::prod, axis, false, false), {-1}, {unbounded_size}, {axis});
  return x;
}

Emitted reducing(Emitter &e, const Node &node) {
  auto op = ops::Reduce::read(node.args());
  DType dtype = op.x.dtype();
  if (element_count(op.x.shape()) == 0)
    return e.expanded_one(node, [&] {
      return broadcast_to(constant(node.graph(), identity_of(op.kind, dtype)),
                          node.result().shape());
    });
  if (op.kind == ReduceKind::prod && is_integer(dtype))
    return e.expanded_one(node, [&] { return integer_product(op); });
  Code code = op.kind == ReduceKind::sum    ? Code::reduce_sum
              : op.kind == ReduceKind::prod ? Code::reduce_product
              : op.kind == ReduceKind::max  ? Code::reduce_max
                                            : Code::reduce_min;
  ValueId x = e.of(op.x);
  if (code == Code::reduce_sum || !is_signed_integer(dtype)) x = e.widened(x, dtype);
  return e.narrowed(reduced(e, code, x, sizes_of(op.x), op.axes), dtype);
}

template <typename Op, Code code>
Emitted reducing_flags(Emitter &e, const Node &node) {
  auto op = Op::read(node.args());
  if (element_count(op.x.shape()) == 0) return e.decomposed(node);
  return reduced(e, code, e.of(op.x), sizes_of(op.x), resolve_axes(op.axis, op.x.rank()));
}

template <typename Op>
Emitted locating(Emitter &e, const Node &node) {
  auto op = Op::read(node.args());
  constexpr bool is_largest = std::is_same_v<Op, ops::Argmax>;
  DType dtype = op.x.dtype();
  if (!is_float(dtype) &&
      !(is_largest && (dtype == DType::int8 || (dtype == DType::int16 && e.target.has("int16")))))
    return e.decomposed(node);
  Ints axes = resolve_axes(op.axis, op.x.rank());
  Ints parts =
      axes.empty() ? Ints{1, 1, 1} : three_parts(sizes_of(op.x), axes.front(), axes.back() + 1);
  if (parts[2] == 1) parts.pop_back();
  ValueId x = e.of(op.x, parts);
  parts.erase(parts.begin() + 1);
  return e.add(Code::argmax, {is_largest ? x : e.unary(Code::negate, x)}, DType::int32, parts,
               {.axis = 1});
}

Emitted transforming(Emitter &e, const Node &node) {
  auto op = ops::FourierRows::read(node.args());
  Ints parts = three_parts(sizes_of(op.x), op.x.rank() - 2, op.x.rank() - 1);
  if (!e.target.has("fft") || !std::has_single_bit(static_cast<uint64_t>(parts[1])))
    return e.expanded_one(node, [&] { return expand_fourier(op); });
  Ints column{parts[0], parts[1], 1};
  ValueId pairs = e.of(op.x, parts);
  Operator transform{Code::fft2d, {}, {}, {.inverse = op.inverse}};
  for (int64_t part : {0, 1}) {
    transform.inputs.push_back(e.sliced(pairs, {0, 0, part}, column));
    transform.outputs.push_back(e.module.add({e.dtype(pairs), column}));
  }
  e.add(transform);
  return e.joined_along(transform.outputs, 2);
}

template <typename Op, Tensor (*spell)(const Op &)>
Emitted expansion(Emitter &e, const Node &node) {
  return e.expanded_one(node, [&] { return spell(Op::read(node.args())); });
}

} // namespace

EmitRules reducing_emitters() {
  using namespace ops;
  return {
      {&All::def, reducing_flags<All, Code::reduce_all>},
      {&Any::def, reducing_flags<Any, Code::reduce_any>},
      {&Argmax::def, locating<Argmax>},
      {&Argmin::def, locating<Argmin>},
      {&PrefixScan::def, expansion<PrefixScan, expand_prefix_scan>},
      {&FourierRows::def, transforming},
      {&OrderRows::def, expansion<OrderRows, expand_order>},
      {&Reduce::def, reducing},
  };
}

} // namespace sartor::tosa
