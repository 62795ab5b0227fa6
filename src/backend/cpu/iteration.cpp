#include "backend/cpu/iteration.h"

#include "backend/cpu/loops/strided.h"

namespace sartor::codegen::cpu {

Value load_lanes(const Pointer &first, const Dim &stride, const Lanes &lanes) {
  Code &code = *first.code;
  if (stride == 0 || lanes.axis == no_axis) return first.load();
  if (stride != 1 && is_near_for_loads(stride, lanes.width))
    return load_near(first, stride.value(), lanes.width, lanes.mask);
  Value step = code.size(stride);
  auto adjacent = [&] { return Values{first.load(lanes.width, lanes.mask)}; };
  auto repeated = [&] { return Values{splat(first.load(), lanes.width)}; };
  auto spread = [&] {
    return Values{first.gather(code.lane_numbers(lanes.width) * step, lanes.mask)};
  };
  return code.branch(equal_to(step, 1), adjacent,
                     [&] { return code.branch(equal_to(step, 0), repeated, spread); })[0];
}

Value load(const Access &access, const Position &position, const Lanes &lanes) {
  return load_lanes(access.base + position.offset_in(*access.base.code, access.view),
                    lanes.stride_in(access.view), lanes);
}

void store(const Access &access, const Position &position, const Lanes &lanes, const Value &value) {
  Code &code = *access.base.code;
  Pointer first = access.base + position.offset_in(code, access.view);
  Value vector = splat(value, lanes.width);
  Dim stride = lanes.stride_in(access.view);
  if (stride == 1)
    first.store(vector, lanes.mask);
  else if (is_near_for_stores(stride, lanes.width))
    store_near(first, stride.value(), vector, lanes.mask);
  else
    first.scatter(code.lane_numbers(lanes.width) * code.size(stride), vector, lanes.mask);
}

Span Span::part(const MergedAxis &axis, const Value &index, int64_t length) {
  Code &code = code_of(index);
  if (axis.size.is_constant() && axis.size.value() <= length) return whole(code, axis);
  Value begin = index * length;
  return {axis, begin, min(begin + length, code.size(axis.size))};
}

Values for_each_vector(const Span &span, int width, const Values &initial, const VectorBody &body) {
  Code &code = code_of(span.begin);
  Dim left_over = span.axis.size % width;
  Value whole_end =
      left_over == 0 ? span.end : min(span.end, code.size(span.axis.size - left_over));
  Values carried = code.loop(span.begin, whole_end, width, initial,
                             [&](const Value &index, const Values &values) {
                               return body(index, {span.axis.axis, width}, values);
                             });
  if (left_over == 0) return carried;
  auto tail = [&] {
    return body(whole_end, {span.axis.axis, width, code.first_lanes(code.size(left_over), width)},
                carried);
  };
  return code.branch(whole_end < span.end, tail, [&] { return carried; });
}

void for_each_vector(const Span &span, int width,
                     const std::function<void(const Value &, const Lanes &)> &body) {
  for_each_vector(span, width, {}, [&](const Value &index, const Lanes &lanes, const Values &) {
    body(index, lanes);
    return Values{};
  });
}

} // namespace sartor::codegen::cpu
