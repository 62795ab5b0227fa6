#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> image_rules() { return {}; }

} // namespace sartor::onnx
