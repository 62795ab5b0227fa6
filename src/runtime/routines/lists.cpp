#include "runtime/routines/routine.h"

#include "base/element.h"
#include "base/integer.h"

namespace sartor {
namespace {

/// The last operand, counted from the start. `spare` is 1 where it may point past the last tensor.
int64_t position_of(const RoutineCall &call, int64_t spare) {
  int64_t length = std::ssize(call.list.arrays());
  auto position = get_element<int64_t>(call.operands.back(), 0);
  if (position < -length || position >= length + spare)
    fail("position ", position, " is out of range for a list of length ", length);
  return position < 0 ? position + length : position;
}

/// The shape of a tensor as a part of the joined result.
Ints part_shape(const Array &array, const RoutineCall &call) {
  Ints shape = array.shape();
  if (call.arguments[1]) shape.insert(shape.begin() + call.arguments[0], 1);
  return shape;
}

Ints joined_shape(const RoutineCall &call, int64_t rank) {
  std::span<const Array> arrays = call.list.arrays();
  if (arrays.empty()) return Ints(rank, 0);
  int64_t axis = call.arguments[0];
  Ints shape = part_shape(arrays[0], call);
  for (const Array &array : arrays.subspan(1)) {
    Ints part = part_shape(array, call);
    shape[axis] = part[axis] = checked_add(shape[axis], part[axis]);
    if (part != shape)
      fail("the tensors of the list must agree in shape, got ", arrays[0].shape(), " and ",
           array.shape());
  }
  return shape;
}

void write_joined_shape(RoutineCall &call) {
  Ints shape = joined_shape(call, call.results[0].size());
  for (int64_t i = 0; i < std::ssize(shape); ++i) set_element(call.results[0], i, shape[i]);
}

void join_list(RoutineCall &call) {
  const Array &result = call.results[0];
  Ints shape = joined_shape(call, result.rank());
  if (call.list.arrays().empty() ? result.size() != 0 : shape != result.shape())
    fail("the list must join to the shape ", result.shape(), ", got ", shape);
  if (result.size() == 0) return;
  int64_t rows = element_count(sublist(shape, 0, call.arguments[0]));
  std::byte *next = result.bytes();
  for (int64_t row = 0; row < rows; ++row)
    for (const Array &array : call.list.arrays()) {
      int64_t bytes = array.byte_size() / rows;
      next = std::copy_n(array.bytes() + row * bytes, bytes, next);
    }
}

void make_list(RoutineCall &call) {
  for (Array &array : call.operands) array = array.copy();
  call.result_list = List(call.operands);
}

} // namespace

std::vector<Routine> list_routines() {
  using C = RoutineCall &;
  return {
      {"make_list", make_list},
      {"make_optional",
       [](C call) {
         if (call.operands.empty())
           call.result_list = call.list;
         else
           make_list(call);
       }},
      {"empty_container",
       [](C call) { call.result_list = call.arguments[0] ? List() : List(std::vector<Array>{}); }},
      {"as_list",
       [](C call) {
         call.list.arrays();
         call.result_list = call.list;
       }},
      {"has_value", [](C call) { set_element(call.results[0], 0, call.list.is_present()); }},
      {"list_length",
       [](C call) { set_element(call.results[0], 0, std::ssize(call.list.arrays())); }},
      {"list_insert",
       [](C call) {
         call.result_list = call.list.inserted(position_of(call, 1), call.operands[0].copy());
       }},
      {"list_push",
       [](C call) {
         call.result_list =
             call.list.inserted(std::ssize(call.list.arrays()), call.operands[0].copy());
       }},
      {"list_erase", [](C call) { call.result_list = call.list.erased(position_of(call, 0)); }},
      {"list_pick",
       [](C call) { call.result_list = List({call.list.arrays()[position_of(call, 0)]}); }},
      {"joined_shape", write_joined_shape},
      {"join_list", join_list},
  };
}

} // namespace sartor
