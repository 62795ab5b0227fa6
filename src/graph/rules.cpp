#include "graph/rules.h"

#include "graph/element_types.h"
#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/suggestion.h"

namespace sartor {
namespace {

constexpr int64_t max_rank = 32;

// Collects requirements while a type rule runs. Null when a decomposition calls a type rule only
// for the shape.
thread_local std::vector<Requirement> *open_requirements = nullptr;

/// Describes the expected element types if `dtype` does not meet the constraint; otherwise null.
const char *unmet(Elements elements, DType dtype) {
  switch (elements) {
  case Elements::any:
  case Elements::mixed: return nullptr;
  case Elements::number: return dtype != DType::boolean ? nullptr : "numbers";
  case Elements::floating: return is_float(dtype) || is_complex(dtype) ? nullptr : "floats";
  case Elements::integer: return is_integer(dtype) ? nullptr : "integers";
  case Elements::boolean: return dtype == DType::boolean ? nullptr : "bools";
  case Elements::index:
    return dtype == DType::int32 || dtype == DType::int64 ? nullptr : "int32 or int64";
  }
  return nullptr;
}

/// The element type on which the data operands agree.
std::optional<DType> check_operands(const OpDef &def, const OpArgs &args) {
  std::optional<DType> shared;
  for (size_t i = 0; i < def.operands.size(); ++i) {
    const OperandDef &operand = def.operands[i];
    size_t count = args.operands[i].size();
    if (operand.arity != Arity::many && count != 1 && (operand.arity == Arity::one || count > 1))
      fail("expected one tensor for ", operand.name, ", got ", count);
    for (const Tensor &tensor : args.operands[i]) {
      expect_supported_type(def, operand, tensor);
      if (const char *wanted = unmet(operand.elements, tensor.dtype()))
        fail(operand.name, " must hold ", wanted, ", got ", tensor.type());
      if (!operand.is_data()) continue;
      if (shared && *shared != tensor.dtype())
        fail("operands must agree in type: expected ", *shared, " for ", operand.name, ", got ",
             tensor.dtype());
      shared = tensor.dtype();
    }
  }
  return shared;
}

} // namespace

void require(const Requirement &requirement) {
  std::optional<bool> verdict = requirement.decide();
  if (verdict == false) fail(requirement);
  if (!verdict && open_requirements) open_requirements->push_back(requirement);
}

Dim require_equal(const Dim &a, const Dim &b, std::string rule) {
  require({Relation::equal, a, b, std::move(rule)});
  return b.is_constant() ? b : a;
}

void require_size(const Dim &size) {
  require({Relation::at_most, 0, size, "sizes must be {} or more, got {}"});
}

void require_broadcasts_to(const Shape &shape, const Shape &target) {
  if (shape.size() > target.size())
    fail("expected a shape that broadcasts to ", target, ", got ", shape);
  for (size_t i = 1; i <= shape.size(); ++i)
    require({Relation::equal_or_one, shape[shape.size() - i], target[target.size() - i],
             message("to broadcast, axis -", i, " ({}) must be 1 or {}")});
}

Shape broadcast_shapes(const Shape &a, const Shape &b) {
  Shape result = a.size() > b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const Dim &left = a[a.size() - i];
    const Dim &right = b[b.size() - i];
    if (left == right) continue;
    require(
        {Relation::broadcastable, left, right,
         message("to broadcast, the sizes of axis -", i, " must be equal or 1, got {} and {}")});
    result[result.size() - i] = Dim::broadcast(left, right);
  }
  return result;
}

Ints resolve_axes(const Axes &axes, int64_t rank) {
  if (!axes.list) return axis_range(0, rank);
  Ints resolved;
  for (int64_t axis : *axes.list) resolved.push_back(normalize_axis(axis, rank));
  std::ranges::sort(resolved);
  if (std::ranges::adjacent_find(resolved) != resolved.end())
    fail("axes must not repeat, got ", *axes.list);
  return resolved;
}

void expect_choice(std::string_view name, const std::string &value,
                   std::initializer_list<std::string_view> choices) {
  if (!contains(choices, value))
    fail(name, " must be one of ", join(choices), ", got ", quote(value),
         suggestion(value, {choices.begin(), choices.end()}));
}

void expect_types(std::string_view what, const std::vector<Tensor> &actual,
                  const std::vector<Tensor> &expected) {
  if (types_of(actual) != types_of(expected))
    fail(what, " must be ", types_of(expected), ", got ", types_of(actual));
}

Inference infer_op(const OpDef &def, const OpArgs &args) {
  check_operands(def, args);
  Inference inference;
  bool is_ranked = true;
  for (size_t i = 0; !def.traits.containers && i < def.operands.size(); ++i)
    for (const Tensor &tensor : args.operands[i]) {
      if (!tensor.type().is_tensor())
        fail(def.operands[i].name, " must be a tensor, got ", tensor.type());
      is_ranked = is_ranked && tensor.type().is_ranked();
    }
  if (!is_ranked) return {infer_unranked(def, args), {}};
  auto restore = [](auto *) { open_requirements = nullptr; };
  std::unique_ptr<std::vector<Requirement>, decltype(restore)> scope(
      open_requirements = &inference.requirements, restore);
  inference.types = def.infer(def, args);
  for (const TensorType &type : inference.types) {
    if (std::ssize(type.shape) > max_rank)
      fail("the rank may be ", max_rank, " at most, got ", type.shape.size());
    if (std::optional<Ints> sizes = type.is_tensor() ? to_static(type.shape) : std::nullopt)
      checked_multiply(element_count(*sizes), dtype_size(type.dtype));
  }
  return inference;
}

std::vector<TensorType> infer_broadcast(const OpDef &def, const OpArgs &args) {
  TensorType type{check_operands(def, args).value_or(DType::boolean), {}};
  for (const std::vector<Tensor> &group : args.operands)
    for (const Tensor &operand : group) type.shape = broadcast_shapes(type.shape, operand.shape());
  return {type};
}

std::vector<TensorType> infer_compare(const OpDef &def, const OpArgs &args) {
  return {{DType::boolean, infer_broadcast(def, args)[0].shape}};
}

Tensor positions_along(const Tensor &x, int64_t axis) {
  Shape shape(x.rank(), 1);
  shape[normalize_axis(axis, x.rank())] = x.dim(axis);
  return reshape(iota(graph_of(x), x.dim(axis)), shape);
}

Tensor transpose_matrices(const Tensor &x) {
  return transpose(x, joined(axis_range(0, x.rank() - 2), Ints{x.rank() - 1, x.rank() - 2}));
}

Shape matrix_batch(const Shape &shape) {
  return sublist(shape, 0, std::max<int64_t>(std::ssize(shape) - 2, 0));
}

Tensor flatten_from(const Tensor &x, int64_t axis) {
  int64_t first = normalize_axis(axis, x.rank());
  Shape rows = sublist(x.shape(), 0, first);
  rows.push_back(element_count(sublist(x.shape(), first, x.rank())));
  return reshape(x, rows);
}

Tensor scalar_like(const Tensor &x, double value) {
  return constant(graph_of(x), scalar_array(x.dtype(), value));
}

} // namespace sartor
