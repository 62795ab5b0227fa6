#include "import/onnx/rules.h"

namespace sartor::onnx {

std::vector<Rule> fourier_rules() { return {}; }

} // namespace sartor::onnx
