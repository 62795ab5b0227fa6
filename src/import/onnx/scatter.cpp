#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> scatter_rules() { return {}; }

} // namespace sartor::onnx
