// Recurrent layers and cells.
#include "import/torch/rules.h"

namespace sartor::torch {

std::vector<Rule> recurrent_rules() {
  return {

  };
}

} // namespace sartor::torch
