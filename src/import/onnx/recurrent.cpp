#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> recurrent_rules() { return {}; }

} // namespace sartor::onnx
