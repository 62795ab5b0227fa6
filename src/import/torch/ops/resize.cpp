// Interpolation and sampling.
#include "import/torch/rules.h"

namespace sartor::torch {

std::vector<Rule> resize_rules() {
  return {

  };
}

} // namespace sartor::torch
