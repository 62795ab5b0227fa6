#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> loss_rules() { return {}; }

} // namespace sartor::onnx
