// Sorting, and the ops whose result has a size that depends on data.
#include "import/torch/rules.h"

namespace sartor::torch {

std::vector<Rule> sorting_rules() {
  return {

  };
}

} // namespace sartor::torch
