// Rewrites matmuls and convolutions of 8-bit values, in QDQ or integer form, to the form that
// integer kernels take ("centred" means with the zero point subtracted):
//
//   round_to((float(contraction(centred data, dequantize_load(weights)) + bias) * multiplier))
//
// The sums are exact, and the result is that of ONNX's QLinearConv.
#include "passes/quantized/quantized.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/fusion/roles.h"
#include "passes/layout/windows.h"
#include "passes/quantized/centred.h"
#include "passes/quantized/lazy_weights.h"
#include "passes/quantized/stored_weights.h"
#include "support/shape/polynomial.h"

#include <bit>

namespace sartor {
namespace {

// With a larger K, an int32 sum may overflow where a float sum would not.
constexpr int64_t max_dequantized_k = 32768;
constexpr int min_sum_bits = 26;

/// Statistics of each column of int8 or int16 weights.
struct ColumnSums {
  explicit ColumnSums(const ConstantMatrix &weights)
      : totals(weights.columns), sizes(weights.columns), lowest(weights.columns, INT16_MAX),
        highest(weights.columns, INT16_MIN) {
    for_each_part(weights.array, weights, 1, [&](const MatrixPart &part) {
      weights.array.dtype() == DType::int16 ? add<int16_t>(part) : add<int8_t>(part);
    });
  }

  template <typename T>
  void add(const MatrixPart &part) {
    for (int64_t column = part.first_column; column < part.end_column; ++column) {
      int64_t total = 0, size = 0, low = lowest[column], high = highest[column];
      for (int64_t row = part.first_row; row < part.end_row; ++row) {
        int64_t weight = part.stored<T>(row, column); // NOLINT(bugprone-signed-char-misuse)
        total += weight;
        size += std::abs(weight);
        low = std::min(low, weight);
        high = std::max(high, weight);
      }
      totals[column] += total;
      sizes[column] += size;
      lowest[column] = low;
      highest[column] = high;
    }
  }

  bool fits_int8() const {
    return std::ranges::min(lowest) >= INT8_MIN && std::ranges::max(highest) <= INT8_MAX;
  }
  bool spans_bytes() const {
    return std::ranges::equal(lowest, highest,
                              [](int64_t low, int64_t high) { return high - low <= byte_range; });
  }

  /// The bits that a sum can need. Most layers get `min_sum_bits`, and so can share kernels.
  int64_t bits() const {
    auto largest = static_cast<uint64_t>(std::ranges::max(sizes) * byte_range);
    return std::max<int64_t>(std::bit_width(largest) + 1, min_sum_bits);
  }

  Ints totals, sizes, lowest, highest;
};

/// The centred weights as an int8 constant if they fit, and otherwise as int16. Null if the weights
/// are not constant, or break the promise of `min_byte_ranged_elements`.
Tensor constant_weights(const Node &contraction, const Centred &weights) {
  const Shape &shape = weights.quantized.shape();
  std::optional<ConstantView> quantized = ConstantView::of(weights.quantized);
  if (!quantized || contains(shape, Dim(0))) return {};
  std::optional<ConstantView> points =
      weights.zero ? ConstantView::of(broadcast_to(weights.zero, shape))
                   : ConstantView{Array::scalar(0), StridedView().broadcast(shape)};
  if (!points) return {};
  // Kernels pack only weights that are stored whole, and not broadcast.
  int64_t count = element_count(shape).value();
  if (!weights.zero && weights.quantized.dtype() == DType::int8 && count <= quantized->array.size())
    return weights.quantized;
  auto centred = [&](DType dtype) {
    return constant(contraction.graph(), lazy_sum(quantized->dense(), -1, *points, dtype));
  };
  Tensor wide = centred(DType::int16);
  ColumnSums columns(ConstantMatrix::of(as_weight_matrix(contraction, wide)).value());
  if (columns.fits_int8()) return centred(DType::int8);
  return count < min_byte_ranged_elements || columns.spans_bytes() ? wide : Tensor();
}

Dim k_of(const Node &contraction) {
  const Shape shape = contraction.operands()[1].shape();
  return contraction.is<ops::Convolve>() ? element_count(sublist(shape, 1, std::ssize(shape)))
                                         : shape.end()[-2];
}

Tensor with_operands(const Node &contraction, const Tensor &data, const Tensor &weights) {
  return build(contraction.graph(), contraction.def(),
               {{{data}, {weights}}, contraction.args().attributes, {}})[0];
}

Tensor exactly_in_floats(const Node &contraction, const Centred &data, const Centred &weights) {
  Tensor x = data.as(DType::float32);
  return round_to(with_operands(contraction, x, weights.as(DType::float32)), -exact_float_limit,
                  exact_float_limit, 0, DType::int32);
}

/// Appends zeros to the last axis of int8 weights.
Tensor with_more_taps(const Tensor &weights, int64_t taps) {
  ConstantMatrix matrix = ConstantMatrix::of(weights).value();
  Ints shape = evaluate(weights.shape(), {});
  shape.back() = taps;
  Array wider = Array::empty(DType::int8, shape);
  std::span<int8_t> values = wider.values<int8_t>();
  for (int64_t row = 0; row < matrix.rows(); ++row)
    for (int64_t tap = 0; tap < taps; ++tap)
      values[row * taps + tap] = tap < matrix.columns ? matrix.stored<int8_t>(row, tap) : int8_t{0};
  return constant(graph_of(weights), wider);
}

/// A shallow convolution on bytes, whose kernel takes each row of taps as one slice of K. The
/// filter is widened with zeros until that slice fills whole lanes, and the image is padded with
/// its zero point. Null if symbolic sizes hide whether that padding suffices.
Tensor by_rows_of_taps(const Node &contraction, const Centred &bytes, const Tensor &weights,
                       int64_t sum_bits) {
  constexpr int64_t lane_bytes = 4;
  auto op = ops::Convolve::read(contraction.args());
  std::vector<WindowAxis> axes = window_axes(contraction);
  while (axes.back().kernel * weights.dim(1).value() % lane_bytes != 0) ++axes.back().kernel;
  Shape before(axes.size() + 2, 0), after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    after[i + 1] = axes[i].after();
    before[i + 1] = std::exchange(axes[i].before, 0);
    axes[i].input = before[i + 1] + axes[i].input + after[i + 1];
    if (axes[i].is_padded()) return {};
  }
  Tensor zero = bytes.zero ? astype(bytes.zero, bytes.quantized.dtype()) : Tensor();
  Tensor image = zero ? pad_constant(bytes.quantized, zero, before, after)
                      : pad_constant(bytes.quantized, 0, before, after);
  Tensor data = Centred{image, zero}.as(DType::int32);
  Tensor loaded = dequantize_load(with_more_taps(weights, axes.back().kernel), {}, {}, {},
                                  DType::int32, false, sum_bits);
  return convolve(data, loaded, 1, op.strides, op.dilations, Shape(axes.size(), 0), op.output);
}

/// The int32 sums, or null if the contraction is best left as it is. A matmul of two activations
/// gets its narrow operands later, from `pass_narrow_activations`.
Tensor integer_contraction(const Node &contraction, const Centred &data, const Centred &given,
                           const QuantizedKernels &kernels) {
  bool is_one_matrix = contraction.is<ops::Convolve>() || given.quantized.rank() == 2;
  Tensor weights = is_one_matrix ? constant_weights(contraction, given) : Tensor();
  if (!weights) {
    Dim k = k_of(contraction);
    bool takes_floats = kernels.activation_type == DType::float32 &&
                        contraction.is<ops::BatchMatmul>() && k.is_constant() &&
                        is_exact_in_floats(k.value(), DType::int16);
    return takes_floats ? exactly_in_floats(contraction, data, given) : Tensor();
  }
  // Padding reads as the zero point, so a padded convolution needs a constant one.
  bool is_shallow = is_shallow_convolution(contraction);
  bool is_padded = contraction.is<ops::Convolve>() &&
                   std::ranges::any_of(window_axes(contraction), &WindowAxis::is_padded);
  ConstantMatrix matrix = ConstantMatrix::of(as_weight_matrix(contraction, weights)).value();
  DType dtype = kernels.data_type(contraction, matrix,
                                  is_byte(data.quantized.dtype()) && data.has_one_zero() &&
                                      (data.has_fixed_zero() || !(is_padded || is_shallow)));
  if (dtype == DType::int32) return {};
  if (dtype == DType::float32) return exactly_in_floats(contraction, data, {weights, {}});
  ColumnSums sums(matrix);
  Tensor loaded = dequantize_load(weights, {}, {}, {}, DType::int32, false, sums.bits());
  if (dtype == DType::int16)
    return with_operands(contraction, astype(data.as(dtype), DType::int32), loaded);
  Centred bytes = data.in_bytes(dtype);
  if (is_shallow) return by_rows_of_taps(contraction, bytes, weights, sums.bits());
  if (data.has_fixed_zero()) return with_operands(contraction, bytes.as(DType::int32), loaded);
  Tensor raw = with_operands(contraction, astype(bytes.quantized, DType::int32), loaded);
  return raw - astype(bytes.zero, DType::int32) * converted(Array::from(sums.totals), DType::int32);
}

Tensor of_integers(const Node &contraction, const QuantizedKernels &kernels) {
  std::optional<Centred> x = Centred::behind(contraction.operands()[0]);
  std::optional<Centred> w = Centred::behind(contraction.operands()[1]);
  return x && w ? integer_contraction(contraction, *x, *w, kernels) : Tensor();
}

Tensor of_dequantized(const Node &contraction, const QuantizedKernels &kernels) {
  Viewed data(contraction.operands()[0]);
  auto x = match<ops::Dequantize>(data.source);
  std::optional<StoredWeights> weights = x ? StoredWeights::of(contraction) : std::nullopt;
  auto w = weights && !weights->is_float16 ? match<ops::Dequantize>(weights->source) : std::nullopt;
  if (!x || !weights || !w || element_count(x->scale.shape()) != 1 || !is_constant(w->x) ||
      !is_constant(w->scale) || weights->layout.rows() > max_dequantized_k ||
      weights->block_rows(*w) != weights->layout.rows())
    return {};
  std::optional<Centred> left = Centred::of(x->x, x->zero_point),
                         right = Centred::of(w->x, w->zero_point);
  if (!left || !right || (right->zero && !is_constant(right->zero))) return {};
  Centred columns{weights->applied_to(w->x), {}};
  if (right->zero) {
    Ints shape(contraction.is<ops::Convolve>() ? columns.quantized.rank() : 1, 1);
    shape[0] = weights->layout.columns;
    columns.zero = constant(contraction.graph(),
                            weights->by_blocks(*w, constant_value(w->zero_point)).reshaped(shape));
  }
  Tensor sums = integer_contraction(contraction, left->seen_through(data), columns, kernels);
  if (!sums) return {};
  Tensor scales = constant(
      contraction.graph(),
      weights->by_blocks(*w, constant_value(w->scale)).reshaped({weights->layout.columns}));
  Tensor factor = reshape(x->scale, {}) * scales;
  return astype(sums, DType::float32) * factor;
}

/// Whether `x` is the rounded result of a softmax along its last axis, with a scale for which a row
/// of codes sums to under 2^22. Its products then fit int32 at any K.
bool is_rounded_softmax(const Centred &x) {
  constexpr double min_scale = 0x1p-20;
  auto rounding = match<ops::RoundTo>(x.quantized);
  auto steps = rounding ? match<ops::Divide>(rounding->x) : std::nullopt;
  auto softmax = steps ? match<ops::Softmax>(steps->x1) : std::nullopt;
  return softmax && normalize_axis(softmax->axis, steps->x1.rank()) == steps->x1.rank() - 1 &&
         steps->x1.shape() == x.quantized.shape() && single_value(steps->x2) >= min_scale &&
         rounding->low == 0 && (x.zero ? single_value(x.zero) : 0) == rounding->offset;
}

/// A matmul of two dequantised activations, each with one scale.
Tensor of_dequantized_activations(const Node &matmul, const QuantizedKernels &kernels) {
  std::vector<Centred> sides;
  std::vector<Tensor> scales;
  bool fits = provably_at_most(k_of(matmul), max_dequantized_k);
  for (const Tensor &operand : matmul.operands()) {
    Viewed viewed(operand);
    auto op = match<ops::Dequantize>(viewed.source);
    if (!op || is_constant(op->x) || element_count(op->scale.shape()) != 1 ||
        op->scale.dtype() != DType::float32)
      return {};
    std::optional<Centred> side = Centred::of(op->x, op->zero_point);
    if (!side || !side->has_one_zero()) return {};
    bool keeps_rows =
        op->x.rank() > 0 && operand.dim(-1) == op->x.dim(-1) &&
        std::ranges::all_of(viewed.views, [](const Node &view) { return view.is<ops::Reshape>(); });
    fits = fits || (sides.empty() && keeps_rows && is_rounded_softmax(*side));
    sides.push_back(side->seen_through(viewed));
    scales.push_back(reshape(op->scale, {}));
  }
  if (!fits) return {};
  Tensor sums = integer_contraction(matmul, sides[0], sides[1], kernels);
  if (!sums) {
    Tensor left = sides[0].as(DType::int32);
    sums = with_operands(matmul, left, sides[1].as(DType::int32));
  }
  Tensor factor = scales[0] * scales[1];
  return astype(sums, DType::float32) * factor;
}

/// float(sums) * factor, with a constant factor for each column.
struct ScaledSums {
  static std::optional<ScaledSums> of(const Tensor &y) {
    auto scaled = match<ops::Multiply>(y);
    auto cast = scaled ? match<ops::Astype>(scaled->x1) : std::nullopt;
    if (!scaled || !cast || cast->x.dtype() != DType::int32 || !is_constant(scaled->x2) ||
        scaled->x2.rank() != 1 || cast->x.shape() != y.shape())
      return std::nullopt;
    return ScaledSums{cast->x, scaled->x2};
  }

  Tensor sums, factor;
};

/// Adds an int32 bias whose scale equals the factor to the integer sums, if they cannot overflow.
Tensor with_integer_bias(const ops::Add &op) {
  std::optional<ScaledSums> y = ScaledSums::of(op.x1);
  auto bias = match<ops::Dequantize>(op.x2);
  std::optional<Node> source = y ? producer_of(y->sums) : std::nullopt;
  if (!y || !bias || !source || bias->x.dtype() != DType::int32 ||
      bias->x.shape() != y->factor.shape() || bias->block_size != 0 ||
      !std::ranges::all_of(producer_of(op.x2).value().operands(), is_constant))
    return {};
  int64_t room = INT32_MAX - exact_float_limit;
  if (is_contraction(*source) && k_of(*source).is_constant())
    room =
        INT32_MAX - std::min(k_of(*source).value(), int64_t{INT32_MAX}) * byte_range * byte_range;
  else if (!is_exact_contraction(y->sums))
    return {};
  std::vector<double> factors = get_elements<double>(constant_value(y->factor)),
                      scales = get_elements<double>(constant_value(bias->scale));
  Ints steps = get_elements<int64_t>(constant_value(bias->x));
  std::vector<double> points =
      bias->zero_point ? get_elements<double>(constant_value(bias->zero_point)) : std::vector{0.0};
  for (size_t i = 0; i < steps.size(); ++i)
    if (factors[i] != scales[i % scales.size()] || points[i % points.size()] != 0 ||
        std::abs(steps[i]) > room)
      return {};
  return astype(y->sums + bias->x, DType::float32) * y->factor;
}

/// x / scale. If `x` is scaled sums, with or without a bias, the division is folded into their
/// constants.
Tensor in_steps_of(const Tensor &x, double scale) {
  Viewed viewed(x);
  auto biased = match<ops::Add>(viewed.source);
  std::optional<ScaledSums> y = ScaledSums::of(biased ? biased->x1 : viewed.source);
  auto bias = biased ? match<ops::Dequantize>(biased->x2) : std::nullopt;
  if (!y || (biased && !is_constant(bias ? bias->x : biased->x2))) return x / scale;
  Tensor factor = y->factor / scale;
  Tensor ratio = astype(y->sums, DType::float32) * factor;
  return viewed.applied_to(biased ? ratio + biased->x2 / scale : ratio);
}

/// Whether `x` comes from integers and finite constants by a few casts, additions, multiplications
/// and clamps.
bool is_never_nan(const Tensor &x, int max_depth = 8) {
  if (is_integer(x.dtype())) return true;
  if (is_constant(x))
    return std::ranges::all_of(get_elements<double>(constant_value(x)),
                               [](double value) { return std::isfinite(value); });
  std::optional<Node> node = producer_of(Viewed(x).source);
  if (!node || max_depth == 0 ||
      !(node->is<ops::Constant>() || node->is<ops::Astype>() || node->is<ops::Dequantize>() ||
        node->is<ops::Add>() || node->is<ops::Multiply>() || node->is<ops::Maximum>() ||
        node->is<ops::Minimum>()))
    return false;
  if (node->is<ops::Constant>()) return is_never_nan(node->result());
  return std::ranges::all_of(node->operands(), [&](const Tensor &operand) {
    return is_never_nan(operand, max_depth - 1);
  });
}

/// Rewrites a `quantize` as a `round_to`, if all its users widen the values again. The values can
/// then have the back end's type `bytes` instead of the model's.
Tensor as_rounding(const ops::Quantize &op, const Tensor &result, DType bytes) {
  std::optional<double> scale = single_value(op.scale), zero = single_value(op.zero_point);
  auto widens = [](const Node &user) {
    return user.is<ops::Dequantize>() ||
           (user.is<ops::Astype>() && user.result().dtype() == DType::int32);
  };
  if (!scale || !zero || !(*scale > 0 && std::isfinite(*scale)) || op.x.dtype() != DType::float32 ||
      !is_byte(op.dtype) || !op.saturate || !(std::abs(*zero) <= byte_range) ||
      *zero != std::trunc(*zero) || !std::ranges::all_of(users_of(result), widens))
    return {};
  auto point = static_cast<int64_t>(*zero);
  int64_t low = lowest_of(op.dtype) - point, high = low + byte_range;
  Tensor x = op.x;
  // Fold clamps of the input, such as ReLU, into the range of the quantised values.
  for (std::optional<Node> node = producer_of(x);
       node && (node->is<ops::Maximum>() || node->is<ops::Minimum>()); node = producer_of(x)) {
    std::optional<double> limit = single_value(node->operands()[1]);
    if (!limit || std::isnan(*limit) || node->operands()[0].shape() != x.shape()) break;
    double steps = std::rint(static_cast<float>(*limit) / static_cast<float>(*scale));
    int64_t bound = std::clamp(convert_element<int64_t>(steps), low, high);
    // A NaN survives the clamp and quantises to the type's lowest value, but `round_to` gives
    // `low`.
    if (node->is<ops::Maximum>() && bound > low && !is_never_nan(node->operands()[0])) break;
    (node->is<ops::Maximum>() ? low : high) = bound;
    x = node->operands()[0];
  }
  Tensor ratio = in_steps_of(x, *scale);
  int64_t shift = lowest_of(bytes) - lowest_of(op.dtype);
  Tensor quantized = round_to(ratio, low, high, point + shift, bytes);
  return shift == 0 ? quantized : shifted(quantized, -shift, op.dtype);
}

/// Dequantises the values that `as_rounding` made, skipping their conversion to the model's type.
Tensor from_rounding(const ops::Dequantize &op, DType bytes) {
  std::optional<Centred> x = Centred::of(op.x, op.zero_point);
  if (!x || op.x.dtype() == bytes || !is_byte(op.x.dtype()) || !match<ops::Astype>(op.x) ||
      is_constant(op.x) || element_count(op.scale.shape()) != 1 ||
      (x->zero && !is_constant(x->zero)))
    return {};
  Centred same = x->in_bytes(bytes);
  return dequantize(same.quantized, op.scale, same.zero);
}

} // namespace

bool is_exact_contraction(const Tensor &sums) {
  auto op = match<ops::RoundTo>(sums);
  return op && op->high == exact_float_limit;
}

void find_integer_contractions(const Graph &graph, const QuantizedKernels &kernels) {
  rewrite(graph, [&](const Node &node) -> Replacement {
    Tensor found;
    if (is_contraction(node) && node.result().dtype() == DType::int32)
      found = of_integers(node, kernels);
    if (is_contraction(node) && node.result().dtype() == DType::float32)
      found = of_dequantized(node, kernels);
    if (!found && node.is<ops::BatchMatmul>() && node.result().dtype() == DType::float32)
      found = of_dequantized_activations(node, kernels);
    if (auto op = node.as<ops::Add>()) found = with_integer_bias(*op);
    if (auto op = node.as<ops::Quantize>()) found = as_rounding(*op, node.result(), kernels.bytes);
    if (auto op = node.as<ops::Dequantize>()) found = from_rounding(*op, kernels.bytes);
    if (found) return found;
    // Fold scalars and vectors, since the rules above match the constant factors that earlier
    // rewrites leave unfolded.
    return node.results().size() == 1 && node.result().type().shape.size() <= 1
               ? fold_constant(node)
               : Replacement();
  });
  remove_dead_code(graph);
}

} // namespace sartor
