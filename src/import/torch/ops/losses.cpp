// Losses.
#include "import/torch/rules.h"

namespace sartor::torch {

std::vector<Rule> loss_rules() {
  return {

  };
}

} // namespace sartor::torch
