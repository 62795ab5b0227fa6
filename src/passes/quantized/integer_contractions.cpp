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
#include "passes/quantized/stored_weights.h"

#include <bit>

namespace sartor {
namespace {

constexpr int64_t byte_range = 255;
// With a larger K, an int32 sum may overflow where a float sum would not.
constexpr int64_t max_dequantized_k = 32768;
constexpr int min_sum_bits = 26;

bool is_byte(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }
int64_t lowest_of(DType dtype) { return static_cast<int64_t>(value_range(dtype).lowest); }

std::optional<double> single_value(const Tensor &x) {
  if (!is_constant(x) || element_count(x.shape()) != 1) return std::nullopt;
  return get_element<double>(constant_value(x), 0);
}

/// Quantised values minus an optional zero point, which broadcasts to them. The difference is at
/// most 255 in magnitude.
struct Centred {
  static std::optional<Centred> of(const Tensor &quantized, const Tensor &zero) {
    if (!is_integer(quantized.dtype()) || dtype_bits(quantized.dtype()) > 8) return std::nullopt;
    if (!zero) return Centred{quantized, {}};
    if (!is_integer(zero.dtype())) return std::nullopt;
    if (!is_constant(zero))
      return zero.dtype() == quantized.dtype() ? std::optional(Centred{quantized, zero})
                                               : std::nullopt;
    auto [lowest, highest] = value_range(quantized.dtype());
    std::vector<double> points = get_elements<double>(constant_value(zero));
    if (std::ranges::any_of(points, [&](double z) { return z < lowest || z > highest; }))
      return std::nullopt;
    return Centred{quantized,
                   std::ranges::count(points, 0) == std::ssize(points) ? Tensor() : zero};
  }

  /// Matches an int32 tensor that is computed as such a difference.
  static std::optional<Centred> behind(const Tensor &x) {
    auto difference = match<ops::Subtract>(x);
    Viewed minuend(difference ? difference->x1 : x);
    auto wide = match<ops::Astype>(minuend.source);
    if (!wide || (difference && difference->x1.shape() != x.shape())) return std::nullopt;
    Tensor zero = difference ? difference->x2 : Tensor();
    if (auto cast = zero ? match<ops::Astype>(zero) : std::nullopt) zero = cast->x;
    std::optional<Centred> found = of(wide->x, zero);
    if (found) found->views.push_back(minuend);
    return found;
  }

  bool has_one_zero() const { return !zero || element_count(zero.shape()) == 1; }

  /// Applies `views` to the quantised values alone, and then `outer` to the values and the zero
  /// point.
  Centred seen_through(const Viewed &outer) const {
    Tensor x = views.empty() ? quantized : views[0].applied_to(quantized);
    Tensor points = !zero            ? zero
                    : has_one_zero() ? reshape(zero, {})
                                     : outer.applied_to(broadcast_to(zero, x.shape()));
    return {outer.applied_to(x), points};
  }

  Tensor as(DType dtype) const {
    Tensor wide = astype(quantized, dtype);
    return zero ? wide - astype(zero, dtype) : wide;
  }

  Tensor quantized, zero;
  std::vector<Viewed> views = {};
};

/// `x` plus `shift`, converted between int8 and uint8.
Tensor shifted(const Tensor &x, int64_t shift, DType dtype) {
  return astype(astype(x, DType::int16) + shift, dtype);
}

/// The same difference, with the quantised values and the zero point shifted to the type `bytes`.
Centred in_bytes(const Centred &x, DType bytes) {
  int64_t shift = lowest_of(bytes) - lowest_of(x.quantized.dtype());
  if (x.quantized.dtype() == bytes) return x;
  Viewed viewed(x.quantized);
  auto narrowed = match<ops::Astype>(viewed.source);
  auto sum = narrowed ? match<ops::Add>(narrowed->x) : std::nullopt;
  auto wide = sum && single_value(sum->x2) == -shift ? match<ops::Astype>(sum->x1) : std::nullopt;
  Tensor quantized = viewed.applied_to(
      wide && wide->x.dtype() == bytes ? wide->x : shifted(viewed.source, shift, bytes));
  std::optional<double> zero = x.zero ? single_value(x.zero) : 0;
  if (!zero) return {quantized, shifted(x.zero, shift, bytes)};
  return {quantized,
          constant(graph_of(quantized), scalar_array(bytes, static_cast<int64_t>(*zero) + shift))};
}

/// The centred weights as an int8 constant if they fit, and otherwise as int16. Null if the weights
/// are not constant.
Tensor constant_weights(const Centred &weights) {
  std::optional<ConstantMatrix> quantized = ConstantMatrix::of(weights.quantized), points;
  if (quantized && weights.zero)
    points = ConstantMatrix::of(broadcast_to(weights.zero, weights.quantized.shape()));
  if (!quantized || (weights.zero && !points) || contains(weights.quantized.shape(), Dim(0)))
    return {};
  if (!weights.zero && weights.quantized.dtype() == DType::int8) return weights.quantized;
  Array centred = Array::empty(DType::int16, evaluate(weights.quantized.shape(), {}));
  std::span<int16_t> values = centred.values<int16_t>();
  for (int64_t row = 0; row < quantized->rows(); ++row)
    for (int64_t column = 0; column < quantized->columns; ++column)
      values[row * quantized->columns + column] = static_cast<int16_t>(
          quantized->integer(row, column) - (points ? points->integer(row, column) : 0));
  auto [lowest, highest] = std::ranges::minmax(values);
  return constant(graph_of(weights.quantized), lowest >= INT8_MIN && highest <= INT8_MAX
                                                   ? converted(centred, DType::int8)
                                                   : centred);
}

struct ColumnSums {
  explicit ColumnSums(const ConstantMatrix &weights)
      : totals(weights.columns), sizes(weights.columns) {
    bool is_short = weights.array.dtype() == DType::int16;
    for (int64_t column = 0; column < weights.columns; ++column)
      for (int64_t row = 0; row < weights.rows(); ++row) {
        int64_t weight =
            is_short ? weights.stored<int16_t>(row, column) : weights.stored<int8_t>(row, column);
        totals[column] += weight;
        sizes[column] += std::abs(weight);
      }
  }

  /// The bits that a sum can need. Most layers get `min_sum_bits`, and so can share kernels.
  int64_t bits() const {
    auto largest = static_cast<uint64_t>(std::ranges::max(sizes) * byte_range);
    return std::max<int64_t>(std::bit_width(largest) + 1, min_sum_bits);
  }

  Ints totals, sizes;
};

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

/// The int32 sums, or null if the back end has no kernel for them.
Tensor integer_contraction(const Node &contraction, const Centred &data, const Centred &given,
                           const QuantizedKernels &kernels) {
  bool is_one_matrix = contraction.is<ops::Convolve>() || given.quantized.rank() == 2;
  Tensor weights = is_one_matrix ? constant_weights(given) : Tensor();
  if (!weights) {
    Dim k = k_of(contraction);
    bool is_exact = contraction.is<ops::BatchMatmul>() && k.is_constant() &&
                    is_exact_in_floats(k.value(), DType::int16);
    return is_exact ? exactly_in_floats(contraction, data, given) : Tensor();
  }
  // Padding reads as the zero point, so a padded convolution needs a constant one.
  bool is_padded = contraction.is<ops::Convolve>() &&
                   std::ranges::any_of(window_axes(contraction), &WindowAxis::is_padded);
  bool has_fixed_zero = !data.zero || is_constant(data.zero);
  ConstantMatrix matrix = ConstantMatrix::of(as_weight_matrix(contraction, weights)).value();
  DType dtype = kernels.data_type(contraction, matrix,
                                  is_byte(data.quantized.dtype()) && data.has_one_zero() &&
                                      (has_fixed_zero || !is_padded));
  if (dtype == DType::int32) return {};
  if (dtype == DType::float32) return exactly_in_floats(contraction, data, {weights, {}});
  ColumnSums sums(matrix);
  Tensor loaded = dequantize_load(weights, {}, {}, {}, DType::int32, false, sums.bits());
  if (dtype == DType::int16)
    return with_operands(contraction, astype(data.as(dtype), DType::int32), loaded);
  Centred bytes = in_bytes(data, dtype);
  if (has_fixed_zero) return with_operands(contraction, bytes.as(DType::int32), loaded);
  Tensor raw = with_operands(contraction, astype(bytes.quantized, DType::int32), loaded);
  return raw - astype(bytes.zero, DType::int32) * converted(Array::from(sums.totals), DType::int32);
}

Tensor of_integers(const Node &contraction, const QuantizedKernels &kernels) {
  Viewed data(contraction.operands()[0]), weights(contraction.operands()[1]);
  std::optional<Centred> x = Centred::behind(data.source), w = Centred::behind(weights.source);
  if (is_constant(weights.source) && !w) { // Small weights are folded already.
    Ints values = get_elements<int64_t>(constant_value(weights.source));
    if (std::ranges::all_of(values, [](int64_t value) { return std::abs(value) <= byte_range; }))
      w = Centred{weights.source, {}};
  }
  if (!x || !w) return {};
  Centred left = x->seen_through(data);
  return integer_contraction(contraction, left, w->seen_through(weights), kernels);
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
    columns.zero =
        constant(contraction.graph(), weights->by_blocks(*w, w->zero_point).reshaped(shape));
  }
  Tensor sums = integer_contraction(contraction, left->seen_through(data), columns, kernels);
  if (!sums) return {};
  Tensor scales = constant(contraction.graph(),
                           weights->by_blocks(*w, w->scale).reshaped({weights->layout.columns}));
  Tensor factor = reshape(x->scale, {}) * scales;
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
  Centred same = in_bytes(*x, bytes);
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
