// Primitives that make or move elements without arithmetic. A result has the element type of the
// arrays that are passed, so that known_values.cpp can move indices in place of the elements.
#include "reference/primitives.h"

#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/dtype/lazy_array.h"

namespace sartor::reference {
namespace {

Array result_like_operand(const Call &call) {
  return Array::empty(call.operands[0].dtype(), call.evaluate(call.node.result().shape()));
}

void copy_element(const Array &from, int64_t source, const Array &to, int64_t target) {
  int64_t size = dtype_size(from.dtype());
  std::memcpy(to.bytes() + target * size, from.bytes() + source * size, size);
}

Array read_strided(const Call &call, int64_t offset, const Ints &strides) {
  Array result = result_like_operand(call);
  int64_t next = 0;
  for_each_index(result.shape(), [&](const Ints &index) {
    copy_element(call.operands[0], offset + dot(index, strides), result, next++);
  });
  return result;
}

void paste(const Array &piece, const Array &result, const Ints &corner) {
  Ints strides = row_major_strides(result.shape());
  int64_t next = 0;
  for_each_index(piece.shape(), [&](const Ints &index) {
    copy_element(piece, next++, result, dot(corner, strides) + dot(index, strides));
  });
}

Array transposed(const Call &call) {
  Ints strides = row_major_strides(call.operands[0].shape());
  return read_strided(call, 0, permute(strides, permutation_of(call.op<ops::Transpose>())));
}

Array extracted(const Call &call) {
  auto op = call.op<ops::SliceView>();
  Ints strides = row_major_strides(call.operands[0].shape());
  int64_t offset = dot(call.evaluate(op.starts), strides);
  for (size_t axis = 0; axis < strides.size(); ++axis)
    strides[axis] = times(strides[axis], op.steps[axis]);
  return read_strided(call, offset, strides);
}

Array windowed(const Call &call) {
  auto op = call.op<ops::SlidingWindows>();
  return read_strided(call, 0, window_strides(op, row_major_strides(call.operands[0].shape())));
}

Array concatenated(const Call &call) {
  Array result = result_like_operand(call);
  int64_t axis = normalize_axis(call.op<ops::Concatenate>().axis, result.rank());
  Ints corner(result.rank(), 0);
  for (const Array &piece : call.operands) {
    paste(piece, result, corner);
    corner[axis] += piece.shape()[axis];
  }
  return result;
}

Array padded(const Call &call) {
  Array result = result_like_operand(call);
  for (int64_t i = 0; i < result.size(); ++i) copy_element(call.operands[1], 0, result, i);
  paste(call.operands[0], result, call.evaluate(call.op<ops::PadConstant>().before));
  return result;
}

Array taken(const Call &call) {
  const Array &x = call.operands[0];
  const Array &indices = call.operands[1];
  Array result = result_like_operand(call);
  int64_t axis = normalize_axis(call.op<ops::Take>().axis, x.rank());
  int64_t size = x.shape()[axis];
  int64_t inner = row_major_strides(x.shape())[axis];
  for (int64_t i = 0; i < result.size(); ++i) {
    auto index = get_element<int64_t>(indices, i / inner % indices.size());
    if (index < -size || index >= size)
      fail("index ", index, " is out of range for an axis of size ", size);
    int64_t outer = i / inner / indices.size();
    copy_element(x, (outer * size + (index < 0 ? index + size : index)) * inner + i % inner, result,
                 i);
  }
  return result;
}

} // namespace

std::vector<Primitive> movement_primitives() {
  using namespace ops;
  return {
      {Constant::def, [](const Call &call) { return computed(call.op<Constant>().value); }},
      {Sizes::def,
       [](const Call &call) { return Array::from(call.evaluate(call.op<Sizes>().values)); }},
      {Iota::def,
       [](const Call &call) {
         Array result = call.result();
         for (int64_t i = 0; i < result.size(); ++i) set_element(result, i, i);
         return result;
       }},
      {Reshape::def,
       [](const Call &call) {
         return call.operands[0].reshaped(call.evaluate(call.node.result().shape()));
       }},
      {BroadcastTo::def,
       [](const Call &call) {
         return read_strided(
             call, 0, broadcast_strides(call.operands[0].shape(), call.node.result().rank()));
       }},
      {Transpose::def, transposed},
      {SliceView::def, extracted},
      {SlidingWindows::def, windowed},
      {Concatenate::def, concatenated},
      {PadConstant::def, padded},
      {Take::def, taken},
  };
}

} // namespace sartor::reference
