#include "passes/quantized/constant_matrix.h"

#include "graph/rules.h"

namespace sartor {

MatrixLayout::MatrixLayout(const StridedView &view)
    : columns(view.shape.back().value()), column_step(view.strides.back().value()) {
  int64_t axes = std::ssize(view.shape) - 1, first = view.offset.value();
  Ints strides = evaluate(sublist(view.strides, 0, axes), {});
  for_each_index(evaluate(sublist(view.shape, 0, axes), {}),
                 [&](const Ints &index) { row_starts.push_back(first + dot(index, strides)); });
}

std::optional<ConstantMatrix> ConstantMatrix::of(const Tensor &x) {
  Viewed viewed(x);
  auto stored = match<ops::Constant>(viewed.source);
  std::optional<StridedView> view = stored ? viewed.strides() : std::nullopt;
  if (!stored || !view || !view->is_static() || x.rank() == 0) return std::nullopt;
  return ConstantMatrix(stored->value, *view);
}

} // namespace sartor
