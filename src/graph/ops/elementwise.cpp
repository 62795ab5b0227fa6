#include "graph/rules.h"

namespace sartor::ops {

Tensor Square::decompose() const { return x * x; }
Tensor Reciprocal::decompose() const { return 1 / x; }

Tensor Rsqrt::decompose() const { return 1 / sqrt(x); }

Tensor Sign::decompose() const {
  Tensor raised = where(greater(x, 0), 1, x);
  return is_integer(x.dtype()) && !is_signed_integer(x.dtype()) ? raised
                                                                : where(less(x, 0), -1, raised);
}

Tensor Isnan::decompose() const { return not_equal(x, x); }
Tensor Isinf::decompose() const { return equal(abs(x), std::numeric_limits<double>::infinity()); }
Tensor Isfinite::decompose() const { return less(abs(x), std::numeric_limits<double>::infinity()); }

Tensor NotEqual::decompose() const { return logical_not(equal(x1, x2)); }
Tensor Greater::decompose() const { return less(x2, x1); }
Tensor GreaterEqual::decompose() const { return less_equal(x2, x1); }

Tensor LogicalNot::decompose() const { return equal(x, false); }
Tensor LogicalAnd::decompose() const { return where(x1, x2, false); }
Tensor LogicalXor::decompose() const { return not_equal(x1, x2); }
Tensor LogicalOr::decompose() const { return where(x1, true, x2); }

Tensor Clip::decompose() const {
  Tensor raised = min ? maximum(x, min) : x;
  return max ? minimum(raised, max) : raised;
}

TensorType Astype::infer() const { return {dtype, x.shape()}; }

} // namespace sartor::ops
