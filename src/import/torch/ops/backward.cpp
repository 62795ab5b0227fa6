// The ops that only backward graphs hold.
#include "import/torch/rules.h"

namespace sartor::torch {

std::vector<Rule> backward_rules() {
  return {

  };
}

} // namespace sartor::torch
