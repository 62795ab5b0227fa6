#include "graph/gradients.h"

#include "support/shape/dim_parser.h"

namespace sartor::ops {
namespace {

TensorType held_in(Container container, TensorType type) {
  type.container = container;
  return type;
}

/// An optional list is accepted as a list; an empty one is a run-time error.
TensorType list_type(const Tensor &tensors) {
  if (!tensors.type().is_list()) fail("expected a list, got ", tensors.type());
  return held_in(Container::list, tensors.type());
}

TensorType optional_type(const Tensor &optional) {
  if (!optional.type().is_optional()) fail("expected an optional, got ", optional.type());
  return optional.type();
}

TensorType with_element(const TensorType &list, const Tensor &x) {
  if (!x.type().is_tensor()) fail("a list holds tensors, got ", x.type());
  return common_type(list, held_in(Container::list, x.type()), {}, nullptr);
}

void expect_position(const Tensor &position) {
  if (!position.type().is_tensor()) fail("the position must be a tensor, got ", position.type());
  require_equal(element_count(position.type().shape), 1,
                "the position's elements ({}) must number {}");
}

/// A tensor of the list's shape, with a symbol for each size that varies.
TensorType resolved(TensorType type, const Shape &symbols) {
  if (!type.is_ranked()) return {type.dtype, {}, Container::tensor, RankKind::unknown};
  if (symbols.size() < type.shape.size()) fail("expected a symbol for each axis, got ", symbols);
  for (size_t i = 0; i < type.shape.size(); ++i)
    if (type.shape[i] == varying_size) type.shape[i] = symbols[i];
  return held_in(Container::tensor, type);
}

TensorType joined_type(const Tensor &tensors, int64_t axis, bool stacks, const Shape &symbols) {
  TensorType type = list_type(tensors);
  if (!type.is_ranked()) return resolved(type, symbols);
  if (!stacks) type.shape.erase(type.shape.begin() + normalize_axis(axis, tensors.rank()));
  type.shape.insert(type.shape.begin() + normalize_axis(axis, tensors.rank() + stacks),
                    varying_size);
  return resolved(type, symbols);
}

Tensor joined_tensor(const Tensor &tensors, int64_t axis, bool stacks, const Shape &symbols) {
  Shape shape = joined_type(tensors, axis, stacks, symbols).shape;
  int64_t along = normalize_axis(axis, std::ssize(shape));
  bind_values(joined_shape(tensors, along, stacks), sublist(symbols, 0, std::ssize(shape)));
  return join_list(tensors, along, stacks, shape);
}

/// The tensor of a list that has just one.
Tensor only_tensor(const Tensor &tensors, const Shape &symbols) {
  Shape shape = resolved(tensors.type(), symbols).shape;
  if (shape != tensors.shape())
    bind_values(slice(joined_shape(tensors, 0, true), {1}, {unbounded_size}),
                sublist(symbols, 0, std::ssize(shape)));
  return reshape(join_list(tensors, 0, true, joined(Shape{1}, shape)), shape);
}

void expect_joining_axis(const Tensor &tensors, int64_t axis, bool stacks) {
  list_type(tensors);
  if (axis != normalize_axis(axis, tensors.rank() + stacks))
    fail("the axis must count from 0, got ", axis);
}

/// The tensor at `position`, which is known to have `shape`.
Tensor item_of(const Tensor &tensors, const Operand &position, const Shape &shape) {
  return reshape(join_list(list_pick(tensors, position), 0, true, joined(Shape{1}, shape)), shape);
}

Tensor from_start(const Tensor &position, const Tensor &tensors) {
  Tensor given = reshape(astype(position, DType::int64), {});
  Tensor wrapped = given + list_length(tensors);
  return where(less(given, 0), wrapped, given);
}

} // namespace

TensorType MakeList::infer() const {
  if (arrays.empty()) fail("expected at least one tensor, got none");
  TensorType type{arrays[0].dtype(), {}, Container::list, RankKind::free};
  for (const Tensor &array : arrays) type = with_element(type, array);
  return type;
}

TensorType ListLength::infer() const {
  list_type(tensors);
  return {DType::int64, {}};
}

TensorType ListPush::infer() const { return with_element(list_type(tensors), x); }

TensorType ListInsert::infer() const {
  expect_position(position);
  return with_element(list_type(tensors), x);
}

TensorType ListErase::infer() const {
  expect_position(position);
  return list_type(tensors);
}

TensorType ListPick::infer() const { return ListErase{tensors, position}.infer(); }

TensorType ListGet::infer() const { return resolved(ListPick{tensors, position}.infer(), symbols); }
Tensor ListGet::decompose() const { return only_tensor(list_pick(tensors, position), symbols); }

std::vector<TensorType> ListPop::infer() const {
  return {list_type(tensors), resolved(list_type(tensors), symbols)};
}

std::vector<Tensor> ListPop::decompose() const {
  return {list_erase(tensors, -1), only_tensor(list_pick(tensors, -1), symbols)};
}

TensorType ListStack::infer() const { return joined_type(tensors, axis, true, symbols); }
Tensor ListStack::decompose() const { return joined_tensor(tensors, axis, true, symbols); }
TensorType ListConcatenate::infer() const { return joined_type(tensors, axis, false, symbols); }
Tensor ListConcatenate::decompose() const { return joined_tensor(tensors, axis, false, symbols); }

TensorType JoinedShape::infer() const {
  expect_joining_axis(tensors, axis, stacks);
  return {DType::int64, {tensors.rank() + stacks}};
}

TensorType JoinList::infer() const {
  expect_joining_axis(tensors, axis, stacks);
  expect_length("shape", shape, tensors.rank() + stacks);
  for (const Dim &size : shape) require_size(size);
  return {tensors.dtype(), shape};
}

TensorType MakeOptional::infer() const {
  if (x.type().is_optional()) fail("expected a tensor or a list, got ", x.type());
  return held_in(x.type().is_list() ? Container::optional_list : Container::optional, x.type());
}

TensorType HasValue::infer() const {
  optional_type(optional);
  return {DType::boolean, {}};
}

TensorType AsList::infer() const { return held_in(Container::list, optional_type(optional)); }

TensorType OptionalValue::infer() const {
  TensorType list = AsList{optional}.infer();
  return optional.type().is_list() ? list : resolved(list, symbols);
}

Tensor OptionalValue::decompose() const {
  Tensor list = as_list(optional);
  return optional.type().is_list() ? list : only_tensor(list, symbols);
}

TensorType EmptyContainer::infer() const {
  TensorType parsed = parse_tensor_type(type);
  if (is_absent ? !parsed.is_optional() : !parsed.is_list())
    fail("expected the type of ", is_absent ? "an optional" : "a list", ", got ", parsed);
  return parsed;
}

MakeList::Gradients MakeList::gradient(const Tensor &, const Tensor &dy) const {
  Gradients parts;
  for (const Tensor &array : arrays)
    parts.arrays.push_back(item_of(dy, std::ssize(parts.arrays), array.shape()));
  return parts;
}

ListPush::Gradients ListPush::gradient(const Tensor &, const Tensor &dy) const {
  return {list_erase(dy, -1), item_of(dy, -1, x.shape())};
}

ListInsert::Gradients ListInsert::gradient(const Tensor &, const Tensor &dy) const {
  Tensor place = from_start(position, tensors);
  return {list_erase(dy, place), item_of(dy, place, x.shape())};
}

ListErase::Gradients ListErase::gradient(const Tensor &, const Tensor &dy) const {
  Tensor zeros = zeros_like(list_get(tensors, position));
  return {list_insert(dy, zeros, from_start(position, tensors))};
}

ListPick::Gradients ListPick::gradient(const Tensor &, const Tensor &dy) const {
  Tensor others = list_erase(zeros_like(tensors), position);
  Tensor item = list_get(dy, 0);
  return {list_insert(others, item, from_start(position, tensors))};
}

JoinList::Gradients JoinList::gradient(const Tensor &, const Tensor &dy) const {
  auto add_part = [&](const Tensor &position, const std::vector<Tensor> &carried) {
    if (stacks) return std::vector{list_push(carried[0], take(dy, position, axis)), carried[1]};
    Dim length = list_get(tensors, position).dim(axis);
    Tensor part = take(dy, iota(graph_of(dy), length) + carried[1], axis);
    return std::vector{list_push(carried[0], part), carried[1] + length};
  };
  Graph graph = graph_of(dy);
  std::vector start{graph.empty_list(dy.dtype()), constant(graph, Array::scalar<int64_t>(0))};
  if (shape[axis] == 0 && stacks) return {zeros_like(tensors)};
  return {for_loop(0, list_length(tensors), add_part, start)[0]};
}

ListPop::Gradients ListPop::gradient(const std::vector<Tensor> &,
                                     const std::vector<Tensor> &dy) const {
  return {list_push(dy[0], dy[1])};
}

} // namespace sartor::ops
