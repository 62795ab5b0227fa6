#include "graph/rules.h"

namespace sartor::ops {

Tensor Square::decompose() const { return x * x; }
Tensor Reciprocal::decompose() const { return 1 / x; }

Tensor Log1p::decompose() const {
  // The quotient undoes the rounding of 1 + x.
  Tensor sum = x + 1;
  Tensor kept = sum - 1;
  Tensor is_exact = equal(kept, x);
  Tensor correction = where(is_exact, 1, x / kept);
  Tensor corrected = log(sum) * correction;
  return where(equal(kept, 0), x, corrected);
}

Tensor NotEqual::decompose() const { return logical_not(equal(x1, x2)); }
Tensor Greater::decompose() const { return less(x2, x1); }
Tensor GreaterEqual::decompose() const { return less_equal(x2, x1); }

Tensor LogicalNot::decompose() const { return equal(x, false); }
Tensor LogicalAnd::decompose() const { return where(x1, x2, false); }
Tensor LogicalOr::decompose() const { return where(x1, true, x2); }

Tensor Clip::decompose() const {
  Tensor raised = min ? maximum(x, min) : x;
  return max ? minimum(raised, max) : raised;
}

TensorType Astype::infer() const { return {dtype, x.shape()}; }

} // namespace sartor::ops
