// Fourier transforms and complex numbers.
#include "import/torch/rules.h"

namespace sartor::torch {

std::vector<Rule> fourier_rules() {
  return {

  };
}

} // namespace sartor::torch
