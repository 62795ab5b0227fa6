#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> attention_rules() { return {}; }

} // namespace sartor::onnx
