#include "backend/gpu/kernels/operands.h"

#include "backend/gpu/kernels/thread_groups.h"
#include "graph/rules.h"
#include "passes/quantized/blocked_rows.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor::codegen::gpu {
namespace {

constexpr int wide_load = 4;

/// Whether every load of four elements along `inner` is contiguous and aligned.
bool has_aligned_runs(const StridedView &view, const MergedAxis &inner) {
  if (inner.axis == no_axis || view.strides[inner.axis] != 1 || inner.size % wide_load != 0 ||
      view.offset % wide_load != 0)
    return false;
  for (int64_t axis = std::ssize(view.shape) - 1; axis >= 0; --axis)
    if (view.shape[axis] != 1 && axis != inner.axis && view.strides[axis] % wide_load != 0)
      return false;
  return true;
}

MergedAxis innermost(MergedAxes axes) { return pop_innermost(axes); }

bool holds_halves(const Region &region, int side) {
  std::optional<ops::DequantizeLoad> op = dequantization_of(region.fusion_root(), side);
  return op && (op->as_float16 || op->x.dtype() == DType::float16);
}

} // namespace

Place window_place(Code &code, const StridedView &data, const std::vector<WindowAxis> &windows,
                   const Position &result, const Position &tap) {
  Position source;
  Value is_inside = code.number(true, DType::boolean);
  for (int64_t axis = 0; axis < std::ssize(data.shape); ++axis) {
    bool is_spatial = axis >= 1 && axis <= std::ssize(windows);
    Value index = code.size(is_spatial ? 0 - windows[axis - 1].before : 0);
    for (const auto &[own, part] : result.indices)
      if (own == axis) index = index + part * code.size(is_spatial ? windows[axis - 1].stride : 1);
    for (const auto &[own, part] : tap.indices)
      if (own == axis)
        index = index + part * code.size(is_spatial ? windows[axis - 1].dilation : 1);
    if (is_spatial && windows[axis - 1].is_padded())
      is_inside = is_inside & is_within(index, code.size(windows[axis - 1].input));
    source = source.at(axis, index);
  }
  return {source.offset_in(code, data), is_inside};
}

Value MatmulOperand::at(const Value &line, const Value &k_index, DType dtype) const {
  auto [offset, is_inside] = place(line, k_index);
  Value stored = memory.load(select(is_inside, offset, 0));
  return select(is_inside, convert(dequantize ? dequantize(stored, line, k_index) : stored, dtype),
                0);
}

bool Matmul::Layout::is_k_contiguous() const {
  return !k_axes.empty() && (lines.empty() || view.strides[lines.back().axis] != 1 ||
                             view.strides[k_axes.back().axis] == 1);
}

MatmulOperand Matmul::Layout::operand(const Memory &memory, const Position &start) const {
  Shader &code = *memory.code;
  bool is_wide = has_aligned_runs(view, innermost(is_k_contiguous() ? k_axes : lines));
  Value first = start.offset_in(code, view);
  StridedView moves{view.shape, view.strides};
  return {memory, is_k_contiguous(), is_wide ? wide_load : 1,
          [=, this, &code](const Value &line, const Value &k_index) {
            Value offset = first + Position::of(line, lines).offset_in(code, moves);
            return Place{offset + Position::of(k_index, k_axes).offset_in(code, moves),
                         code.number(true, DType::boolean)};
          }};
}

Matmul::Matmul(const Region &region, bool rows_on_one_axis)
    : sum_type(widened(region.fusion_root().result().dtype())), region_(region), epilogue_(region),
      x_(region.fusion_root().operands()[0]), w_(region.fusion_root().operands()[1]),
      is_convolution_(region.fusion_root().is<ops::Convolve>()) {
  if (is_convolution_)
    read_convolution(ops::Convolve::read(region.fusion_root().args()));
  else
    read_matmul(rows_on_one_axis);
  rows = total_size(result_rows_);
}

void Matmul::read_matmul(bool rows_on_one_axis) {
  const Shape &shape = region_.computed.shape();
  int64_t rank = std::ssize(shape);
  auto broadcast = [&](const Tensor &x) {
    return region_.resolve(x).second.broadcast(
        joined(sublist(shape, 0, rank - 2), Shape{x.dim(-2), x.dim(-1)}));
  };
  StridedView left = broadcast(x_), right = broadcast(w_);
  int64_t batch_rank = rank - 2;
  while (!rows_on_one_axis && batch_rank > 0 &&
         (right.strides[batch_rank - 1] == 0 || shape[batch_rank - 1] == 1))
    --batch_rank;
  batch_ = batch_axes_of(sublist(shape, 0, batch_rank + 2));
  matrices = total_size(batch_);
  columns = shape.back();
  k = x_.dim(-1).is_constant() ? x_.dim(-1) : w_.dim(-2);
  Ints row_axes = axis_range(batch_rank, rank - 1);
  result_rows_ = merge_axes(shape, row_axes, epilogue_.views());
  data_ = {left, merge_axes(shape, row_axes, {left}), {{k, rank - 1}}};
  weights_ = {right, {{columns, rank - 1}}, {{k, rank - 2}}};
}

void Matmul::read_convolution(const ops::Convolve &op) {
  const Shape &shape = region_.computed.shape();
  int64_t rank = std::ssize(shape);
  matrices = op.groups;
  columns = shape.back() / op.groups;
  result_rows_ = merge_axes(shape, axis_range(0, rank - 1), epilogue_.views());
  // Order the weights as [taps..., in, out], so that K runs along the data's channels.
  auto [outer, view] = region_.resolve(w_);
  Ints order = joined(axis_range(2, rank), Ints{1, 0});
  view = {permute(view.shape, order), permute(view.strides, order), view.offset};
  if (match<ops::Constant>(outer) && view.is_static())
    stored_weights_ = std::exchange(view, StridedView::dense(view.shape));
  weights_ = {view, {{columns, rank - 1}}, merge_axes(view.shape, axis_range(0, rank - 1), {view})};
  k = total_size(weights_.k_axes);
}

MatmulOperand Matmul::data(Kernel &kernel, const Value &matrix) const {
  if (is_convolution_) return windows(kernel, matrix);
  return data_.operand(kernel.read(region_.resolve(x_).first), Position::of(matrix, batch_));
}

MatmulOperand Matmul::windows(Kernel &kernel, const Value &group) const {
  Shader &code = kernel.code;
  auto [outer, view] = region_.resolve(x_);
  std::vector<WindowAxis> axes = window_axes(region_.fusion_root());
  MergedAxes pixels{{x_.dim(0), 0}}, taps;
  for (const WindowAxis &window : axes) {
    pixels.push_back({window.output, std::ssize(pixels)});
    taps.push_back({window.kernel, pixels.back().axis});
  }
  taps.push_back({w_.dim(1), x_.rank() - 1});
  Position first =
      matrices == 1 ? Position() : Position().at(x_.rank() - 1, group * code.size(w_.dim(1)));
  return {kernel.read(outer), true, has_aligned_runs(view, taps.back()) ? wide_load : 1,
          [=, view = view, &code](const Value &row, const Value &k_index) {
            Position pixel = Position::of(row, pixels);
            return window_place(code, view, axes, pixel, first + Position::of(k_index, taps));
          }};
}

MatmulOperand Matmul::weights(Kernel &kernel, const Value &matrix) const {
  Tensor outer = region_.resolve(w_).first;
  std::optional<NestedLoad> load = dequantization_of(region_.fusion_root(), 1);
  bool has_value_bits = load && load->value_bits > 0 && match<ops::Constant>(outer);
  int bits = has_value_bits ? static_cast<int>(load->value_bits) : dtype_bits(outer.dtype());
  Memory memory = stored_weights_ || has_value_bits
                      ? kernel.read_constant(outer, bits, stored_weights_)
                      : kernel.read(outer);
  Position start = Position::of(matrix, batch_);
  if (is_convolution_ && matrices != 1)
    start = start.at(w_.rank() - 1, matrix * kernel.code.size(columns));
  MatmulOperand operand = weights_.operand(memory, start);
  add_dequantization(kernel, operand);
  return operand;
}

void Matmul::add_dequantization(Kernel &kernel, MatmulOperand &weights) const {
  std::optional<NestedLoad> op = dequantization_of(region_.fusion_root(), 1);
  if (!op || (!op->scale && !op->table)) return;
  weights.dequantize = [&kernel, this, op = *op](const Value &stored, const Value &column,
                                                 const Value &k_index) {
    auto entry = [&](const Tensor &x, const Value &row, const Value &index) {
      auto [outer, view] = region_.resolve(x);
      Position position = x.rank() == 0 ? Position() : Position().at(0, row).at(1, index);
      return convert(kernel.read(outer).load(position.offset_in(kernel.code, view)), op.dtype);
    };
    auto of_block = [&](const Tensor &x) {
      return entry(x, split_index(k_index, x.rank() == 0 ? k : k / x.dim(0)).first, column);
    };
    auto factor = [&](const Tensor &floats, const std::optional<ops::DequantizeLoad> &integers) {
      if (!integers) return of_block(floats);
      Value steps = of_block(integers->x);
      if (integers->zero_point) steps = steps - of_block(integers->zero_point);
      return steps * of_block(floats);
    };
    Value value = convert(stored, op.table ? DType::int32 : op.dtype);
    if (op.table) {
      Value group =
          min(split_index(column, table_columns).first, kernel.code.size(op.table.dim(0) - 1));
      value = entry(op.table, group, value);
    }
    if (op.zero_point) value = value - of_block(op.zero_point);
    if (op.scale) value = value * factor(op.scale, op.sub_scales);
    if (op.minimum) value = value - factor(op.minimum, op.sub_minimums);
    return op.as_float16 ? convert(value, DType::float16) : value;
  };
}

Position Matmul::position(const Value &matrix, const Value &row, const Value &column) const {
  Value channel =
      is_convolution_ && matrices != 1 ? column + matrix * column.code->size(columns) : column;
  Position start = Position::of(matrix, batch_);
  return (start + Position::of(row, result_rows_)).at(region_.computed.rank() - 1, channel);
}

void Matmul::finish(Kernel &kernel, const Value &matrix, const Value &row, const Value &column,
                    const Value &sum) const {
  Position place = position(matrix, row, column);
  epilogue_.emit(kernel, place, convert(sum, region_.fusion_root().result().dtype()));
}

bool Matmul::has_half_data() const { return holds_halves(region_, 0); }
bool Matmul::has_half_weights() const { return holds_halves(region_, 1); }
bool Matmul::has_k_contiguous_weights() const { return weights_.is_k_contiguous(); }

} // namespace sartor::codegen::gpu
