#include "import/coreml/rules.h"

#include "import/common/random.h"
#include "support/dtype/element.h"

namespace sartor::coreml {
namespace {

Tensor fresh_state(Call &n) {
  int64_t seed = n.integer("seed", -1);
  return fresh_random_state(n.graph, n.random_counter(),
                            seed == -1 ? std::nullopt : std::optional<uint64_t>(seed));
}

Results bernoulli(Call &n) {
  Shape shape = n.counts("shape");
  Tensor p =
      broadcast_to(constant(n.graph, scalar_array(DType::float32, n.real("prob", 0.5))), shape);
  return astype(random_bernoulli(fresh_state(n), p)[0], DType::float32);
}

Results categorical(Call &n) {
  Tensor x = n.input();
  Tensor logits = n.choice("mode", {"logits", "probs"}) == "probs" ? log(x) : x;
  return astype(random_categorical(fresh_state(n), logits, n.integer("size", 1))[0], x.dtype());
}

Results normal(Call &n) {
  Shape shape = n.counts("shape");
  return random_normal(fresh_state(n), shape, n.real("mean", 0), n.real("stddev", 1))[0];
}

Results uniform(Call &n) {
  Shape shape = n.counts("shape");
  // In the model's own type, since rounding afterwards could reach `high`.
  return random_uniform(fresh_state(n), shape, n.real("low", 0), n.real("high", 1),
                        n.result_type())[0];
}

} // namespace

std::vector<Rule> random_rules() {
  return {
      {"random_bernoulli", 15, bernoulli},
      {"random_categorical", 15, categorical},
      {"random_normal", 15, normal},
      {"random_uniform", 15, uniform},
  };
}

} // namespace sartor::coreml
