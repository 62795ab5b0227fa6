#include "runtime/ops/runtime_op.h"

#include "support/dtype/element.h"
#include "support/integer.h"

namespace sartor {
namespace {

/// The position in the last operand, made non-negative. `spare` is 1 if the position may be one
/// past the last tensor.
int64_t position_of(const RuntimeOpCall &call, int64_t spare) {
  int64_t length = std::ssize(call.list.items());
  auto position = get_element<int64_t>(call.operands.back(), 0);
  if (position < -length || position >= length + spare)
    fail("position ", position, " is out of range for a list of length ", length);
  return position < 0 ? position + length : position;
}

/// The shape of a tensor as a part of the joined result.
RunVector<int64_t> part_shape(const ArrayView &array, const RuntimeOpCall &call) {
  RunVector<int64_t> shape(array.shape().begin(), array.shape().end());
  if (call.arguments[1]) shape.insert(shape.begin() + call.arguments[0], 1);
  return shape;
}

RunVector<int64_t> joined_shape(const RuntimeOpCall &call, int64_t rank) {
  std::span<const List::Item> items = call.list.items();
  if (items.empty()) return RunVector<int64_t>(rank, 0);
  int64_t axis = call.arguments[0];
  RunVector<int64_t> shape = part_shape(items[0].array, call);
  for (const auto &[array, owner] : items.subspan(1)) {
    RunVector<int64_t> part = part_shape(array, call);
    shape[axis] = part[axis] = checked_add(shape[axis], part[axis]);
    if (part != shape)
      fail("the tensors of the list must agree in shape, got ", items[0].array.shape(), " and ",
           array.shape());
  }
  return shape;
}

void write_joined_shape(RuntimeOpCall &call) {
  RunVector<int64_t> shape = joined_shape(call, call.results[0].size());
  for (int64_t i = 0; i < std::ssize(shape); ++i) set_element(call.results[0], i, shape[i]);
}

void join_list(RuntimeOpCall &call) {
  const ArrayView &result = call.results[0];
  RunVector<int64_t> shape = joined_shape(call, result.rank());
  if (call.list.items().empty() ? result.size() != 0 : !std::ranges::equal(shape, result.shape()))
    fail("the list must join to the shape ", result.shape(), ", got ", shape);
  if (result.size() == 0) return;
  int64_t rows = element_count(result.shape().first(call.arguments[0]));
  std::byte *next = result.bytes();
  for (int64_t row = 0; row < rows; ++row)
    for (const auto &[array, owner] : call.list.items()) {
      int64_t bytes = array.byte_size() / rows;
      next = std::copy_n(array.bytes() + row * bytes, bytes, next);
    }
}

void make_list(RuntimeOpCall &call) {
  RunVector<List::Item> items;
  for (const ArrayView &array : call.operands) items.push_back(List::Item::copy_of(array));
  call.result_list = List(items);
}

} // namespace

std::vector<RuntimeOp> list_runtime_ops() {
  using C = RuntimeOpCall &;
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
       [](C call) {
         call.result_list = call.arguments[0] ? List() : List(std::span<List::Item>());
       }},
      {"as_list",
       [](C call) {
         call.list.items();
         call.result_list = call.list;
       }},
      {"has_value", [](C call) { set_element(call.results[0], 0, call.list.is_present()); }},
      {"list_length",
       [](C call) { set_element(call.results[0], 0, std::ssize(call.list.items())); }},
      {"list_insert",
       [](C call) {
         call.result_list =
             call.list.inserted(position_of(call, 1), List::Item::copy_of(call.operands[0]));
       }},
      {"list_push",
       [](C call) {
         call.result_list = call.list.inserted(std::ssize(call.list.items()),
                                               List::Item::copy_of(call.operands[0]));
       }},
      {"list_erase", [](C call) { call.result_list = call.list.erased(position_of(call, 0)); }},
      {"list_pick",
       [](C call) { call.result_list = List(call.list.items().subspan(position_of(call, 0), 1)); }},
      {"joined_shape", write_joined_shape},
      {"join_list", join_list},
  };
}

} // namespace sartor
