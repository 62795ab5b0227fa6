// How `KnownValues` handles elements that are known only at run time: it binds symbols to them, or
// assumes their values under a guard.
#include "reference/known_values.h"

#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

#include <unordered_set>

namespace sartor {
namespace {

/// Whether each element of the operands becomes one of the result, unchanged.
bool only_gathers(const Node &node) {
  if (auto cast = node.as<ops::Astype>())
    return cast->x.dtype() == DType::int32 && cast->dtype == DType::int64;
  return node.is<ops::Concatenate>() || node.is<ops::Reshape>() || node.is<ops::ExpandDims>() ||
         node.is<ops::Squeeze>();
}

} // namespace

Shape KnownValues::bound_sizes(const Tensor &tensor, bool may_be_negative) {
  if (!is_integer(tensor.dtype())) fail("expected integers, got ", tensor.type());
  Shape shape = tensor.shape();
  for (Dim &size : shape) size = assumed(size); // This length is usually a rank.
  Tensor list = tensor;
  if (shape != tensor.shape()) list = reshape(list, shape);
  if (!sizes(list) && list.dtype() != DType::int32 && list.dtype() != DType::int64)
    list = astype(list, DType::int64);
  bind_parts(list, may_be_negative, 0);
  return sizes(list).value();
}

void KnownValues::bind_parts(const Tensor &tensor, bool may_be_negative, int depth) {
  constexpr int max_depth = 16;
  if (sizes(tensor)) return;
  // If a vector is assembled from known and unknown parts, bind only the unknown parts.
  std::optional<Node> node = evaluable_producer(tensor);
  if (node && only_gathers(*node) && depth < max_depth &&
      std::ranges::all_of(
          node->operands(), [&](const Tensor &x) { return is_small(x) && to_static(x.shape()); })) {
    for (const Tensor &part : node->operands()) bind_parts(part, may_be_negative, depth + 1);
    known_.erase(id_of(tensor));
    if (sizes(tensor)) return;
  }
  Shape symbols = bind_sizes(tensor, may_be_negative);
  for (int64_t i = 0; i < std::ssize(symbols); ++i)
    bound_elements_[symbols[i].symbol()] = {tensor, i};
  note(tensor, {.symbolic = symbols});
}

bool KnownValues::rests_on_data(const Dim &size) {
  return std::ranges::any_of(symbols_in(size), [&](const std::string &symbol) {
    auto bound = bound_elements_.find(symbol);
    return bound == bound_elements_.end() ? is_data_symbol(symbol)
                                          : rests_on_data(bound->second.first);
  });
}

/// True only if no guard on the inputs can determine the tensor.
bool KnownValues::rests_on_data(const Tensor &tensor) {
  std::unordered_set<const void *> seen;
  for (std::vector<Tensor> open{tensor}; !open.empty();) {
    Tensor next = std::move(open.back());
    open.pop_back();
    if (!seen.insert(id_of(next)).second || constant(next)) continue;
    std::optional<Node> node = producer_of(next);
    if (!node || node->def().traits.runtime_op || node->def().binds_symbols()) return true;
    // The length of a list of integers can be assumed, which may make it small.
    if (!is_small(next) && (!is_integer(next.dtype()) || to_static(next.type().shape))) return true;
    if (auto listed = node->as<ops::Sizes>())
      for (const Dim &size : listed->values)
        if (rests_on_data(size)) return true;
    for (const Tensor &operand : node->operands()) open.push_back(operand);
  }
  return false;
}

int64_t KnownValues::guessed(const Dim &size) {
  Requirement check =
      guard_builder_.guess(message(guess_site->name, " #", guess_site->guesses++), size);
  // Even a provably wrong guess must be checked at run time, since the run finds the true value.
  if (check.decide() == false)
    check.a = bind_sizes(sartor::sizes(guess_site->graph, {size}), true)[0];
  add_check(guess_site->graph, check);
  return check.b.value();
}

std::optional<Array> KnownValues::guessed(const Tensor &tensor) {
  bool is_discrete = is_integer(tensor.dtype()) || tensor.dtype() == DType::boolean;
  if (!guess_site || !is_discrete) return std::nullopt;
  Ints shape, values;
  for (const Dim &size : tensor.shape()) shape.push_back(assumed(size));
  Tensor wide = reshape(astype(tensor, DType::int64), to_shape(shape));
  for (const Dim &size : bind_sizes(wide, true)) values.push_back(guessed(size));
  return converted(Array::from(values, shape), tensor.dtype());
}

int64_t KnownValues::assumed(const Dim &size) {
  if (guess_site && rests_on_data(size)) return guessed(size);
  Bindings elements;
  for (const std::string &symbol : symbols_in(size)) {
    if (!is_data_symbol(symbol)) continue;
    auto bound = bound_elements_.find(symbol);
    if (bound == bound_elements_.end())
      fail("a rank or an axis must follow from shapes and small inputs, got the size ", size,
           ", which depends on data");
    elements[symbol] = get_element<int64_t>(assumed(bound->second.first), bound->second.second);
  }
  return guard_builder_.value_of(size.substitute(elements));
}

Array KnownValues::assumed(const Tensor &tensor) {
  auto is_decided = [&] {
    const Known &known = lookup(tensor);
    return known.constant ||
           (known.symbolic && std::ranges::none_of(*known.symbolic, depends_on_data));
  };
  // As little as possible is assumed, so that a variant serves as many runs as possible.
  for (bool sizes_too : {false, true})
    if (!is_decided() && !(guess_site && rests_on_data(tensor))) assume_sources(tensor, sizes_too);
  if (!is_decided()) {
    if (std::optional<Array> array = guessed(tensor)) return *array;
    fail("a rank or an axis must follow from shapes and small inputs, got ", tensor.type(),
         ", which depends on data");
  }
  if (std::optional<Array> array = constant(tensor)) return *array;
  Shape values = sizes(tensor).value();
  for (Dim &value : values) value = assumed(value);
  note(tensor, {.symbolic = values});
  return constant(tensor).value();
}

void KnownValues::assume_length(const Tensor &tensor) {
  const TensorType &type = tensor.type();
  if (!type.is_tensor() || !is_integer(type.dtype) || type.shape.size() != 1 ||
      depends_on_data(type.shape[0]))
    return;
  for (const std::string &symbol : symbols_in(type.shape[0]))
    if (!lengths_.contains(symbol)) lengths_.emplace(symbol, assumed(Dim(symbol)));
}

void KnownValues::assume_sources(const Tensor &tensor, bool sizes_too) {
  std::unordered_set<const void *> seen;
  for (std::vector<Tensor> open{tensor}; !open.empty();) {
    Tensor next = std::move(open.back());
    open.pop_back();
    std::optional<Node> node = producer_of(next);
    auto entry = known_.find(id_of(next));
    bool is_constant = entry != known_.end() && entry->second.constant;
    if (!seen.insert(id_of(next)).second || !node || is_constant) continue;
    assume_length(next);
    if (auto input = node->as<ops::Input>(); input && is_small(next)) {
      note(next, {.constant = guard_builder_.value_of(input->name)});
    } else if (node->is<ops::DefaultInput>()) {
      throw NeedsInputs("whether a default is overridden");
    } else if (auto listed = node->as<ops::Sizes>(); listed && sizes_too) {
      for (Dim &value : listed->values) value = assumed(value);
      note(next, {.symbolic = listed->values});
    } else if (evaluable_producer(next)) {
      known_.erase(id_of(next));
      for (const Tensor &operand : node->operands()) open.push_back(operand);
    }
  }
}

} // namespace sartor
