#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> sorting_rules() { return {}; }

} // namespace sartor::onnx
