// Sequences and optionals. Exporters mostly use a sequence as a tuple, which needs no run-time
// list.
#include "import/onnx/rules.h"

#include "support/dtype/element.h"
#include "support/integer.h"

namespace sartor::onnx {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t max_unrolled = 256;

/// The elements of a list that is built directly from known tensors.
std::optional<Tensors> members(const Tensor &list) {
  if (auto op = match<ops::MakeList>(list)) return op->arrays;
  bool is_empty = match<ops::EmptyContainer>(list) && !list.type().is_optional();
  return is_empty ? std::optional(Tensors{}) : std::nullopt;
}

Tensor list_of(Node &n, DType dtype, const Tensors &tensors) {
  return tensors.empty() ? n.graph.empty_list(dtype) : make_list(tensors);
}

/// The position as a non-negative index, if it is constant and below `length + spare`.
std::optional<int64_t> fixed_position(Node &n, size_t index, int64_t length, int64_t spare) {
  if (!n.optional_input(index))
    return length + spare > 0 ? std::optional(length + spare - 1) : std::nullopt;
  std::optional<Array> value = n.known(index);
  if (!value || value->size() != 1 || !is_integer(value->dtype())) return std::nullopt;
  auto position = get_element<int64_t>(*value, 0);
  if (position < -length || position >= length + spare) return std::nullopt;
  return position < 0 ? position + length : position;
}

Results element_at(Node &n) {
  Tensor position = n.input(1);
  if (auto tensors = members(n.input(0)))
    if (auto fixed = fixed_position(n, 1, std::ssize(*tensors), 0)) return (*tensors)[*fixed];
  return list_get(n.input(0), position);
}

Results inserted(Node &n) {
  Tensor list = n.input(0);
  Tensor x = n.input(1);
  auto tensors = members(list);
  if (tensors && std::ssize(*tensors) < max_unrolled && x.dtype() == list.dtype())
    if (auto fixed = fixed_position(n, 2, std::ssize(*tensors), 1)) {
      tensors->insert(tensors->begin() + *fixed, x);
      return make_list(*tensors);
    }
  return n.optional_input(2) ? list_insert(list, x, n.input(2)) : list_push(list, x);
}

Results erased(Node &n) {
  Tensor list = n.input(0);
  if (auto tensors = members(list))
    if (auto fixed = fixed_position(n, 1, std::ssize(*tensors), 0)) {
      tensors->erase(tensors->begin() + *fixed);
      return list_of(n, list.dtype(), *tensors);
    }
  return list_erase(list, n.optional_input(1) ? Operand(n.input(1)) : Operand(-1));
}

Results length_of(Node &n) {
  auto tensors = members(n.input(0));
  return tensors ? constant(n.graph, Array::scalar<int64_t>(std::ssize(*tensors)))
                 : list_length(n.input(0));
}

Results concatenated_list(Node &n) {
  auto axis = n.attribute<int64_t>("axis");
  bool stacks = n.flag("new_axis");
  auto tensors = members(n.input(0));
  if (!tensors) return (stacks ? list_stack : list_concatenate)(n.input(0), axis);
  for (Tensor &tensor : *tensors)
    if (stacks) tensor = expand_dims(tensor, axis);
  return concatenate(*tensors, axis);
}

/// Parts of `size` entries each, but for a shorter last one.
Tensor split_evenly(Node &n, const Tensor &x, int64_t axis, const Dim &size, bool squeezes) {
  n.require({Relation::at_most, 1, size, "the size of the parts must be {} or more, got {}"});
  auto part = [&](const Dim &start) {
    return slice(x, {start}, {start + Dim::min(size, x.dim(axis))}, {axis});
  };
  Dim count = ceil_divide(x.dim(axis), Dim::min(size, Dim::max(x.dim(axis), 1)));
  if (count.is_constant() && count.value() <= max_unrolled) {
    Tensors parts;
    for (int64_t i = 0; i < count.value(); ++i)
      parts.push_back(squeezes ? squeeze(part(i), axis) : part(size * i));
    return list_of(n, x.dtype(), parts);
  }
  auto step = [&](const Tensor &i, const Tensors &) {
    if (size == 1) return Tensors{take(x, squeezes ? i : reshape(i, {1}), axis)};
    return Tensors{part(bind_sizes(i)[0] * size)};
  };
  return build_for_loop(n.graph, 0, count, step, {}, {.collects = true})[0];
}

Results split_up(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = normalize_axis(n.integer("axis", 0), x.rank());
  bool keeps_axis = n.flag("keepdims", true);
  if (!n.optional_input(1)) return split_evenly(n, x, axis, 1, !keeps_axis);
  Shape parts = n.sizes_of(n.input(1));
  if (n.input(1).rank() == 0) return split_evenly(n, x, axis, parts[0], false);
  return make_list(split(x, 0, axis, parts));
}

Results mapped_over(Node &n) {
  Tensors inputs = n.inputs();
  Dim length = bind_sizes(list_length(inputs[0]))[0];
  for (const Tensor &input : inputs)
    if (input.type().is_list())
      n.require({Relation::equal, bind_sizes(list_length(input))[0], length,
                 "the sequences must have one length, got {} and {}"});
  auto step = [&](const Tensor &i, const Tensors &) {
    Tensors elements = inputs;
    for (Tensor &element : elements)
      if (element.type().is_list()) element = list_get(element, i);
    return n.in_block([&] { return n.subgraph("body", elements); });
  };
  return build_for_loop(n.graph, 0, length, step, {}, {.collects = true});
}

Results optional_of(Node &n) {
  if (n.optional_input(0)) {
    n.ignore("type");
    return make_optional(n.input(0));
  }
  TensorType type = declared_type(n.attribute<TypeProto>("type"), "");
  return n.graph.empty_optional(type.dtype, type.is_list());
}

Results has_element(Node &n) {
  Tensor x = n.optional_input(0);
  return x && x.type().is_optional() ? has_value(x) : constant(n.graph, Array::scalar(bool(x)));
}

Results get_element_of(Node &n) {
  Tensor x = n.input(0);
  if (auto op = match<ops::MakeOptional>(x)) return op->x;
  return x.type().is_optional() ? optional_value(x) : x;
}

} // namespace

std::vector<Rule> sequence_rules() {
  return {
      {"ConcatFromSequence", 11, concatenated_list},
      {"Optional", 15, optional_of},
      {"OptionalGetElement", 15, get_element_of},
      {"OptionalHasElement", 15, has_element},
      {"SequenceAt", 11, element_at},
      {"SequenceConstruct", 11, [](Node &n) -> Results { return make_list(n.inputs()); }},
      {"SequenceEmpty", 11,
       [](Node &n) -> Results { return n.graph.empty_list(element_type(n.integer("dtype", 1))); }},
      {"SequenceErase", 11, erased},
      {"SequenceInsert", 11, inserted},
      {"SequenceLength", 11, length_of},
      {"SequenceMap", 17, mapped_over},
      {"SplitToSequence", 11, split_up},
  };
}

} // namespace sartor::onnx
