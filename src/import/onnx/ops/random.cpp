#include "import/onnx/rules.h"

#include "import/common/random.h"
#include "support/dtype/element.h"

#include <bit>

namespace sartor::onnx {
namespace {

template <typename Seed = double>
Tensor fresh_state(Node &n) {
  std::optional<uint64_t> seed;
  if (n.has("seed")) seed = std::bit_cast<uint64_t>(n.attribute<Seed>("seed"));
  return fresh_random_state(n.graph, n.random_counter(), seed);
}

DType dtype_or(Node &n, DType fallback) {
  return n.has("dtype") ? element_type(n.attribute<int64_t>("dtype")) : fallback;
}

Results uniform(Node &n, const TensorType &like) {
  return random_uniform(fresh_state(n), like.shape, n.real("low", 0), n.real("high", 1),
                        dtype_or(n, like.dtype))[0];
}

Results normal(Node &n, const TensorType &like) {
  return random_normal(fresh_state(n), like.shape, n.real("mean", 0), n.real("scale", 1),
                       dtype_or(n, like.dtype))[0];
}

TensorType stated_type(Node &n) { return {DType::float32, to_shape(n.attribute<Ints>("shape"))}; }

Results bernoulli(Node &n) {
  Tensor p = n.input(0);
  return astype(random_bernoulli(fresh_state(n), p)[0], dtype_or(n, p.dtype()));
}

Results multinomial(Node &n) {
  Tensor logits = n.input(0);
  if (logits.rank() != 2) fail("the input must have rank 2, got ", logits.type());
  DType dtype = dtype_or(n, DType::int32);
  if (dtype != DType::int32 && dtype != DType::int64)
    fail("dtype must be int32 or int64, got ", dtype);
  return astype(random_categorical(fresh_state(n), logits, n.integer("sample_size", 1))[0], dtype);
}

Results without_dropout(Node &n, DType mask_type) {
  // These matter only in training.
  n.ignore("ratio");
  n.ignore("seed");
  Tensor x = n.input(0);
  return std::vector{x, broadcast_to(constant(n.graph, scalar_array(mask_type, 1)), x.shape())};
}

/// The value of an input that is a constant scalar.
std::optional<double> known_scalar(Node &n, size_t index) {
  std::optional<Array> value = n.optional_input(index) ? n.known(index) : std::nullopt;
  return value && value->size() == 1 ? std::optional(get_element<double>(*value, 0)) : std::nullopt;
}

Results with_dropout(Node &n) {
  std::optional<double> fixed_ratio = known_scalar(n, 1);
  if (!n.optional_input(2) || known_scalar(n, 2) == 0 || fixed_ratio == 0)
    return without_dropout(n, DType::boolean);
  if (fixed_ratio && (std::isnan(*fixed_ratio) || *fixed_ratio < 0 || *fixed_ratio >= 1))
    fail("the ratio must be from 0 to below 1, got ", *fixed_ratio);

  Tensor x = n.input(0);
  DType wide = x.dtype() == DType::float64 ? DType::float64 : DType::float32;
  Tensor ratio = n.optional_input(1) ? astype(reshape(n.input(1), {}), wide)
                                     : constant(n.graph, scalar_array(wide, 0.5));
  Tensor share_kept = 1 - where(reshape(n.input(2), {}), ratio, 0);
  Tensor mask = random_bernoulli(fresh_state<int64_t>(n), broadcast_to(share_kept, x.shape()))[0];
  return std::vector{astype(where(mask, astype(x, wide) / share_kept, 0), x.dtype()), mask};
}

} // namespace

std::vector<Rule> random_rules() {
  return {
      {"Bernoulli", 15, bernoulli},
      {"Dropout", 7, [](Node &n) { return without_dropout(n, n.input(0).dtype()); }},
      {"Dropout", 10, [](Node &n) { return without_dropout(n, DType::boolean); }},
      {"Dropout", 12, with_dropout},
      {"Multinomial", 7, multinomial},
      {"RandomNormal", 1, [](Node &n) { return normal(n, stated_type(n)); }},
      {"RandomNormalLike", 1, [](Node &n) { return normal(n, n.input(0).type()); }},
      {"RandomUniform", 1, [](Node &n) { return uniform(n, stated_type(n)); }},
      {"RandomUniformLike", 1, [](Node &n) { return uniform(n, n.input(0).type()); }},
  };
}

} // namespace sartor::onnx
