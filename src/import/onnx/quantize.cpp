#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> quantize_rules() { return {}; }

} // namespace sartor::onnx
