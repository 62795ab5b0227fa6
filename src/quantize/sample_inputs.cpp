#include "quantize/sample_inputs.h"

#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/random_array.h"
#include "support/shape/polynomial.h"

namespace sartor::quantizer {
namespace {

/// What a graph does with an integer input.
struct IndexUses {
  /// The rows of the smallest table that it indexes.
  std::optional<int64_t> rows;
  /// Whether it becomes an angle, as in rotary position embeddings.
  bool is_angle = false;
};

void follow_index(const FloatModel &model, const Tensor &x, int depth, IndexUses &uses) {
  constexpr int max_depth = 10;
  for (const Node &user : users_of(x)) {
    if (auto op = user.as<ops::Take>(); op && op->indices.is(x)) {
      if (op->x.type().is_ranked() && op->x.dim(op->axis).is_constant())
        uses.rows = std::min(uses.rows.value_or(INT64_MAX), op->x.dim(op->axis).value());
    } else if (is_any<ops::Sin, ops::Cos>(user)) {
      uses.is_angle = true;
    } else if (depth < max_depth && !model.layers.index_of(user) &&
               (is_layout_or_cast(user) ||
                is_any<ops::Where, ops::Add, ops::Multiply, ops::Matmul, ops::Concatenate>(user))) {
      follow_index(model, user.result(), depth + 1, uses);
    }
  }
}

} // namespace

// NOLINTNEXTLINE(bugprone-random-generator-seed): the result should repeat.
SampleInputs::SampleInputs(const FloatModel &model) : model_(model) {
  std::vector<Port> outputs = model.graph.outputs();
  for (const Port &port : model.graph.inputs()) {
    if (port.type.is_optional()) continue;
    Input &input = inputs_.emplace_back(Input{port});
    if (is_integer(port.type.dtype) || port.type.dtype == DType::boolean) classify_integers(input);
    for (const Port &output : outputs)
      if (!input.cache_axis) input.cache_axis = cache_axis(model, port, output);
  }
}

void SampleInputs::classify_integers(Input &input) const {
  // A table with fewer rows holds segment types, and not positions.
  constexpr int64_t min_positions = 32;
  const TensorType &type = input.port.type;
  IndexUses uses;
  follow_index(model_, model_.graph.tensor(input.port.name), 0, uses);
  int64_t vocabulary = 0;
  for (const Layer &layer : model_.layers)
    if (layer.is_embedding) vocabulary = std::max(vocabulary, layer.weights.shape()[0]);
  input.limit = uses.rows.value_or(INT64_MAX);
  if (type.dtype == DType::boolean) {
    // A single flag, such as a merged decoder's "use the cache", is off. Anything larger is a mask.
    input.fill = element_count(type.shape) == 1 ? Input::Fill::zeros : Input::Fill::ones;
  } else if (uses.rows && *uses.rows >= vocabulary) {
    input.fill = Input::Fill::tokens;
  } else if (uses.rows || uses.is_angle) {
    input.fill = input.limit < min_positions ? Input::Fill::zeros : Input::Fill::positions;
  } else if (dtype_size(type.dtype) == 1 && type.shape.size() > 2) { // Pixels.
    input.fill = Input::Fill::tokens;
    input.limit = static_cast<int64_t>(value_range(type.dtype).highest) + 1;
  } else {
    input.fill = Input::Fill::ones;
  }
}

Bindings SampleInputs::sizes_for(int64_t length) const {
  Bindings sizes;
  auto bind = [&](const Dim &size, int64_t value) {
    if (!size.symbol().empty()) sizes.try_emplace(size.symbol(), value);
  };
  auto bind_all = [&](const Input &input) {
    const Shape &shape = input.port.type.shape;
    Ints usual = model_.graph.details(input.port.name).usual_shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      // The first of several axes is a batch.
      bool is_length = axis > 0 || shape.size() == 1;
      bind(shape[axis], axis < usual.size() ? usual[axis] : is_length ? length : 1);
    }
  };
  // Tokens and features keep their length even where a cache shares its symbol. A mask does not.
  for (const Input &input : inputs_)
    if (!input.cache_axis && input.fill != Input::Fill::ones) bind_all(input);
  for (const Input &input : inputs_)
    if (input.cache_axis) bind(input.port.type.shape[*input.cache_axis], 0);
  for (const Input &input : inputs_) bind_all(input);
  return sizes;
}

std::vector<Bindings> SampleInputs::candidate_sizes() const {
  constexpr int64_t tokens = 64, image = 224, audio = 16000, short_context = 8;
  std::vector<Bindings> candidates;
  for (int64_t length : {tokens, image, audio, short_context, int64_t{1}}) {
    Bindings sizes = sizes_for(length);
    auto is_too_large = [&](const Input &input) {
      constexpr double max_elements = 1 << 22;
      double elements = 1;
      for (const Dim &size : input.port.type.shape)
        elements *= size.symbol().empty() ? 1 : sizes.at(size.symbol());
      return elements > max_elements;
    };
    if (!contains(candidates, sizes) && std::ranges::none_of(inputs_, is_too_large))
      candidates.push_back(sizes);
  }
  return candidates;
}

NamedValues SampleInputs::next(const Bindings &sizes) {
  NamedValues values;
  for (const auto &[port, fill, limit, cache] : inputs_) {
    Ints shape = evaluate(port.type.shape, sizes);
    Array array = random_array(port.type.dtype, shape, generator_);
    for (int64_t i = 0; i < array.size() && fill != Input::Fill::normal; ++i) {
      int64_t value = fill == Input::Fill::ones ? 1 : 0;
      if (fill == Input::Fill::tokens) value = static_cast<int64_t>(generator_() % limit);
      if (fill == Input::Fill::positions && !shape.empty()) value = i % shape.back() % limit;
      set_element(array, i, value);
    }
    values.emplace_back(port.name, array);
  }
  return values;
}

} // namespace sartor::quantizer
