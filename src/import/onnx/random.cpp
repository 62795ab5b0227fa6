#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> random_rules() { return {}; }

} // namespace sartor::onnx
