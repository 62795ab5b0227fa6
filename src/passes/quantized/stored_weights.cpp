#include "passes/quantized/stored_weights.h"

#include "graph/rules.h"

#include <numeric>

namespace sartor {
namespace {

constexpr size_t max_views = 8;

/// Maps the index of a quantised value to the index of its scale, for per-axis or blocked scales.
class ParameterIndex {
public:
  explicit ParameterIndex(const ops::Dequantize &op)
      : axis_(normalize_axis(op.axis, op.x.rank())), length_(op.x.dim(axis_).value()),
        inner_(row_major_strides(op.x.shape())[axis_].value()), block_(op.block_size) {}

  int64_t operator()(int64_t element) const {
    int64_t along = element / inner_ % length_;
    if (block_ == 0) return along;
    int64_t blocks = (length_ - 1) / block_ + 1;
    return (element / inner_ / length_ * blocks + along / block_) * inner_ + element % inner_;
  }

  std::string key() const { return message(Ints{axis_, length_, inner_, block_}); }

private:
  int64_t axis_, length_, inner_, block_;
};

/// Whether the view neither merges nor splits axes, so that the matrix's rows and columns run along
/// different axes of the source.
bool keeps_axes(const Node &view) {
  auto long_axes = [](Shape shape) { return std::erase(shape, Dim(1)), shape; };
  if (auto op = view.as<ops::Reshape>())
    return long_axes(op->x.shape()) == long_axes(view.result().shape());
  return view.is<ops::Transpose>() || view.is<ops::SliceView>();
}

bool is_single(const Tensor &parameter) { return element_count(parameter.shape()) == 1; }

} // namespace

Ints matrix_order(const Node &contraction) {
  int64_t rank = contraction.operands()[1].rank();
  return contraction.is<ops::Convolve>() ? joined(axis_range(2, rank), Ints{1, 0})
                                         : axis_range(0, rank);
}

Tensor as_weight_matrix(const Node &contraction, const Tensor &weights) {
  return contraction.is<ops::Convolve>() ? transpose(weights, matrix_order(contraction)) : weights;
}

std::optional<StoredWeights> StoredWeights::of(const Node &contraction) {
  Tensor weights = contraction.operands()[1];
  Viewed outer(weights), inner(outer.source);
  Tensor source = outer.source;
  auto widened = match<ops::Astype>(source);
  bool is_float16 = widened && widened->x.dtype() == DType::float16;
  if (widened && is_half_float(widened->x.dtype())) source = (inner = Viewed(widened->x)).source;
  if (auto rounded = match<ops::Astype>(source); rounded && is_float16) source = rounded->x;

  Viewed all = inner;
  all.views = joined(inner.views, outer.views);
  std::optional<StridedView> view = all.strides();
  if (!view || !view->is_static() || !to_static(source.shape()) || all.views.size() > max_views ||
      contains(view->shape, Dim(0)) ||
      (contraction.is<ops::BatchMatmul>() && weights.rank() != 2) ||
      element_count(view->shape).value() > element_count(source.shape()).value())
    return std::nullopt;
  Ints order = matrix_order(contraction);
  StridedView matrix{permute(view->shape, order), permute(view->strides, order), view->offset};
  return StoredWeights{outer, inner, source, is_float16, matrix, MatrixLayout(matrix)};
}

int64_t StoredWeights::block_rows(const ops::Dequantize &op) const {
  if (is_single(op.scale)) return layout.rows();
  if (!std::ranges::all_of(joined(inner.views, outer.views), keeps_axes)) return 0;
  ParameterIndex index(op);
  int64_t rows = layout.rows();
  for (int64_t row = 1; row < layout.rows(); ++row)
    if (index(layout.offset(row, 0)) != index(layout.offset(row - 1, 0)))
      rows = std::gcd(rows, row);
  return rows;
}

Array StoredWeights::by_blocks(const ops::Dequantize &op, const Array &values) const {
  int64_t block = block_rows(op);
  std::optional<ParameterIndex> index;
  if (values.size() != 1 && !is_single(op.scale)) index.emplace(op);
  return by_blocks(values, block, index ? index->key() : "one",
                   [index](int64_t element) { return index ? (*index)(element) : 0; });
}

Array StoredWeights::by_blocks(const Array &values, int64_t block, const std::string &index_name,
                               std::function<int64_t(int64_t)> index_of) const {
  Ints starts;
  for (int64_t row = 0; row < layout.rows(); row += block) starts.push_back(layout.offset(row, 0));
  auto write = [starts, index_of = std::move(index_of), columns = layout.columns,
                step = layout.column_step](const std::vector<Array> &sources, int64_t, int64_t,
                                           std::byte *target) {
    Ints indices;
    indices.reserve(starts.size() * columns);
    for (int64_t start : starts)
      for (int64_t column = 0; column < columns; ++column)
        indices.push_back(index_of(start + column * step));
    auto [lowest, highest] = std::ranges::minmax(indices);
    with_elements(sources[0], lowest, highest + 1 - lowest, [&](const Array &range) {
      with_element_type(code_type(range.dtype()), [&]<typename Code>(Code) {
        const std::byte *source = range.bytes();
        for (size_t i = 0; i < indices.size(); ++i)
          std::memcpy(target + i * sizeof(Code), source + (indices[i] - lowest) * sizeof(Code),
                      sizeof(Code));
      });
    });
  };
  std::string name =
      message("by blocks ", starts, layout.columns, ' ', layout.column_step, ' ', index_name);
  return lazy_array(values.dtype(), {std::ssize(starts), layout.columns},
                    {name, {values}, write, false});
}

} // namespace sartor
