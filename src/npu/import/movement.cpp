// The operators that move elements, and those that reduce along an axis.
#include "npu/import/rules.h"

namespace sartor::tosa {
namespace {

using Reduction = Tensor (*)(const Operand &, const Axes &, bool);

Rules::mapped_type reduction(Reduction op, Reduction without_nan = nullptr) {
  return [=](const Call &c) {
    return (ignores_nan(c) ? without_nan : op)(c[0], c.attributes.axis, true);
  };
}

Tensor largest_position(const Call &c) {
  Tensor x = computable(c[0]);
  int64_t axis = c.attributes.axis;
  if (ignores_nan(c)) x = astype(equal(x, nanmax(x, axis, true)), DType::int32);
  return astype(argmax(x, axis), DType::int32);
}

Tensor padded(const Call &c) {
  Shape before, after;
  for (size_t i = 0; int64_t size : c.sizes(1)) (i++ % 2 == 0 ? before : after).emplace_back(size);
  return pad_ends(c[0], reshape(c[2], {}), before, after);
}

Tensor sliced(const Call &c) {
  Shape starts = to_shape(c.sizes(1)), ends = starts;
  for (size_t i = 0; i < ends.size(); ++i) ends[i] = ends[i] + c.result.shape[i];
  return slice(c[0], starts, ends);
}

Tensor gathered(const Call &c) {
  Shape shape = to_shape(c.result.shape);
  if (shape[0] == 1) return reshape(take(c[0], c[1], 1), shape);
  return gather_nd(c[0], expand_dims(c[1], -1), 1);
}

} // namespace

Rules movement_rules() {
  return {
      {Code::argmax, largest_position},
      {Code::concat, [](const Call &c) { return concatenate(c.inputs, c.attributes.axis); }},
      {Code::gather, gathered},
      {Code::pad, padded},
      {Code::reduce_all, reduction(all)},
      {Code::reduce_any, reduction(any)},
      {Code::reduce_max, reduction(max, nanmax)},
      {Code::reduce_min, reduction(min, nanmin)},
      {Code::reduce_product, reduction(prod)},
      {Code::reduce_sum, reduction(sum)},
      {Code::reshape, [](const Call &c) { return reshape(c[0], to_shape(c.result.shape)); }},
      {Code::reverse, [](const Call &c) { return flip(c[0], c.attributes.axis); }},
      {Code::scatter,
       [](const Call &c) { return scatter_along_axis(c[0], expand_dims(c[1], -1), c[2], 1); }},
      {Code::slice, sliced},
      {Code::tile, [](const Call &c) { return tile(c[0], to_shape(c.sizes(1))); }},
      {Code::transpose, [](const Call &c) { return transpose(c[0], c.attributes.perms); }},
  };
}

} // namespace sartor::tosa
