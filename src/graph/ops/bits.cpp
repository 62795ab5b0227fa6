#include "graph/rules.h"

namespace sartor::ops {

Tensor BitwiseXor::decompose() const {
  Tensor either = bitwise_or(x1, x2);
  return either - bitwise_and(x1, x2);
}

Tensor BitwiseNot::decompose() const { return -x - 1; }

} // namespace sartor::ops
