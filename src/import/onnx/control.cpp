#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> control_rules() { return {}; }

} // namespace sartor::onnx
