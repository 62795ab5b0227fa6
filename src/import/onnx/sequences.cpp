#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> sequence_rules() { return {}; }

} // namespace sartor::onnx
