#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

Results without_dropout(Node &n) {
  // These matter only in training.
  n.ignore("ratio");
  n.ignore("seed");
  n.optional_input(1);
  if (n.optional_input(2) && n.integers(2) != Ints{0})
    fail("training_mode must be false, got true");
  Tensor x = n.input(0);
  return std::vector{x, broadcast_to(constant(n.graph, Array::scalar(true)), x.shape())};
}

} // namespace

std::vector<Rule> random_rules() {
  return {
      {"Dropout", 7, [](Node &n) -> Results { return without_dropout(n).tensors[0]; }},
      {"Dropout", 10, without_dropout},
  };
}

} // namespace sartor::onnx
