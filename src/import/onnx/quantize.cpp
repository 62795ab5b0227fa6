#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

Results cast(Node &n, DType dtype) {
  // Both apply to 8-bit floats alone.
  n.ignore("saturate");
  n.ignore("round_mode");
  return astype(n.input(0), dtype);
}

} // namespace

std::vector<Rule> quantize_rules() {
  return {
      {"Cast", 6, [](Node &n) { return cast(n, element_type(n.attribute<int64_t>("to"))); }},
      {"CastLike", 15, [](Node &n) { return cast(n, n.input(1).dtype()); }},
  };
}

} // namespace sartor::onnx
