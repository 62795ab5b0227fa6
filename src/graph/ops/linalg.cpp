#include "graph/rules.h"

namespace sartor::ops {
namespace {

Shape batch_axes(const Tensor &x) {
  return sublist(x.shape(), 0, std::max<int64_t>(x.rank() - 2, 0));
}

} // namespace

TensorType BatchMatmul::infer() const {
  if (x1.rank() < 2 || x2.rank() < 2)
    fail("operands must have rank 2 or more, got ", x1.type(), " and ", x2.type());
  return Matmul{x1, x2}.infer();
}

TensorType Matmul::infer() const {
  if (x1.rank() < 1 || x2.rank() < 1)
    fail("operands must have rank 1 or more, got ", x1.type(), " and ", x2.type());
  require_equal(x1.dim(-1), x2.dim(x2.rank() == 1 ? 0 : -2),
                "the first operand's columns ({}) must equal the second's rows ({})");
  Shape shape = broadcast_shapes(batch_axes(x1), batch_axes(x2));
  if (x1.rank() > 1) shape.push_back(x1.dim(-2));
  if (x2.rank() > 1) shape.push_back(x2.dim(-1));
  return {x1.dtype(), shape};
}

Tensor Matmul::decompose() const {
  Tensor rows = x1.rank() == 1 ? expand_dims(x1, 0) : x1;
  Tensor columns = x2.rank() == 1 ? expand_dims(x2, 1) : x2;
  return reshape(batch_matmul(rows, columns), infer().shape);
}

} // namespace sartor::ops
