#include "import/common/random.h"

#include "graph/rules.h"

#include <random>

namespace sartor {

Tensor add_random_counter(Graph &graph) {
  return graph.variable("random count", Array::scalar<int64_t>(0));
}

Tensor fresh_random_state(Graph &function, const Tensor &counter, std::optional<uint64_t> seed) {
  std::random_device source;
  uint64_t key = seed ? *seed : std::uniform_int_distribution<uint64_t>()(source);
  Tensor count = reshape(counter, {});
  function.assign(counter, count + 1);
  Tensor high_half = astype(count, DType::uint64) * Array::from<uint64_t>({0, 1, 0});
  return high_half + Array::from<uint64_t>({0, 0, key});
}

} // namespace sartor
