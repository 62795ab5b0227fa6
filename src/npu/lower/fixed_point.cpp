#include "npu/lower/fixed_point.h"

#include "graph/spatial/geometry.h"
#include "npu/lower/expansions.h"

namespace sartor::tosa {
namespace {

constexpr int max_fixed_point_depth = 48;
/// The largest magnitudes allowed for a sum, and for each operand of a multiplication.
constexpr double sum_room = 0x1p28, factor_room = 0x1p15;

bool are_usable(const std::vector<double> &scales) {
  return !scales.empty() && std::ranges::all_of(scales, [](double scale) {
    return scale > 0 && std::isfinite(scale);
  });
}

double largest_magnitude(const std::vector<double> &values) {
  double largest = 0;
  for (double value : values)
    largest = std::isnan(value) ? INFINITY : std::max(largest, std::abs(value));
  return largest;
}

/// A shape for the scales that broadcasts to the quantised values.
Ints scale_shape(const Fixed &x) {
  return x.scales.size() == 1 ? Ints() : joined(Ints{std::ssize(x.scales)}, Ints(-x.axis - 1, 1));
}

/// Requantises to int32 with a single scale, a zero point of 0 and magnitudes up to `room`.
std::optional<Fixed> within(const Fixed &x, double room) {
  bool fits = x.scales.size() == 1 && x.bound <= room;
  if (fits && x.quantized.dtype() == DType::int32) return x;
  double scale = fits || x.reach() == 0 ? x.scales[0] : x.reach() / room;
  Tensor quantized = requantized(x, scale);
  return quantized ? std::optional(Fixed{quantized, 0, {scale}, -1, x.reach() / scale + 1})
                   : std::nullopt;
}

Tensor rounded_constant(const Graph &graph, const Array &values, double scale) {
  std::vector<double> steps = get_elements<double>(values);
  for (double &step : steps) step = std::nearbyint(step / scale);
  return constant(graph, converted(Array::from(steps, values.shape()), DType::int32));
}

/// Tracks the scale axis through a reshape that keeps it intact, alone or merged into another axis.
bool follow_reshape(Fixed &x, const Ints &from, const Ints &to) {
  int64_t count = std::ssize(x.scales);
  int64_t inner = element_count(sublist(from, std::ssize(from) + x.axis + 1, std::ssize(from)));
  for (int64_t axis = -1, after = 1; -axis <= std::ssize(to); after *= to.end()[axis--]) {
    if (inner % after != 0 || after * to.end()[axis] % (inner * count) != 0) continue;
    std::vector<double> scales(to.end()[axis]);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = x.scales[i / (inner / after) % count];
    x.scales = scales;
    x.axis = axis;
    return true;
  }
  return false;
}

/// Returns whether the op keeps each channel intact, and if so updates the scale axis.
bool follow_channels(Fixed &x, const Node &node) {
  Ints from = sizes_of(node.operands()[0]), to = sizes_of(node.result());
  int64_t rank = std::ssize(from), axis = rank + x.axis;
  if (node.is<ops::Reshape>()) return follow_reshape(x, from, to);
  if (auto op = node.as<ops::Transpose>())
    x.axis = inverse_permutation(permutation_of(*op))[axis] - rank;
  if (auto op = node.as<ops::SliceView>()) return to[axis] == from[axis] && op->steps[axis] == 1;
  if (auto op = node.as<ops::Take>())
    return op->indices.rank() == 1 && normalize_axis(op->axis, rank) != axis;
  return node.is<ops::Transpose>();
}

Tensor zero_of(const Fixed &x) {
  return constant(graph_of(x.quantized), scalar_array(x.quantized.dtype(), x.zero));
}

IntegerConvOptions conv_options(const WindowGeometry &g, int64_t groups) {
  return {g.strides, joined(g.before, g.after), g.dilations, groups, "explicit", "NHWC"};
}

} // namespace

Tensor requantized(const Fixed &x, double scale, DType dtype, int64_t zero) {
  constexpr int max_shift = 62;
  if (x.quantized.dtype() == dtype && x.zero == zero && x.scales == std::vector{scale})
    return x.quantized;
  std::vector<int32_t> multipliers;
  std::vector<int8_t> shifts;
  for (double own : x.scales) {
    int exponent = 0;
    std::frexp(own / scale, &exponent);
    int shift = std::min(31 - exponent, max_shift);
    if (shift < 2 || x.bound >= std::exp2(shift - 1)) return {};
    multipliers.push_back(convert_element<int32_t>(std::nearbyint(std::ldexp(own / scale, shift))));
    shifts.push_back(static_cast<int8_t>(shift));
  }
  return rescale(x.quantized, Array::from(multipliers, scale_shape(x)),
                 Array::from(shifts, scale_shape(x)), dtype, x.zero, zero);
}

bool commutes_with_quantization(const Node &node) {
  if (auto op = node.as<ops::Pool>()) return op->kind == ReduceKind::max;
  if (auto op = node.as<ops::Resample>()) return op->mode == "nearest" && !op->region;
  return picks_elements(node) || node.is<ops::Maximum>() || node.is<ops::Minimum>();
}

std::optional<Fixed> FixedPoint::of(const Tensor &x) {
  if (auto entry = known_.find(id_of(x)); entry != known_.end()) return entry->second;
  std::optional<Node> node = producer_of(x);
  if (!node || depth_ == max_fixed_point_depth || !has_fixed_shape(x) ||
      element_count(x.shape()) == 0 || !std::ranges::all_of(node->operands(), has_fixed_shape))
    return std::nullopt;
  ++depth_;
  SourceLocScope source_loc(node->graph(), node->source_loc());
  std::optional<Fixed> found = derive(*node);
  --depth_;
  if (found && (!found->quantized || !are_usable(found->scales) || !(found->bound < 0x1p31)))
    found.reset();
  return known_[id_of(x)] = found;
}

std::optional<Fixed> FixedPoint::derive(const Node &node) {
  using namespace ops;
  if (auto op = node.as<Dequantize>()) return dequantized(*op);
  if (auto op = node.as<Astype>();
      op && op->x.dtype() == DType::int32 && op->dtype == DType::float32)
    return Fixed{op->x, 0, {1}, -1, IntegerRanges(constants).magnitude(op->x)};
  if (node.is<Add>() || node.is<Subtract>() || node.is<Maximum>() || node.is<Minimum>() ||
      node.is<Concatenate>() || node.is<Where>())
    return on_common_scale(node);
  if (node.is<Multiply>() || node.is<Divide>()) return scaled(node);
  if (node.is<Convolve>() || node.is<BatchMatmul>()) return contracted(node);
  if (auto op = node.as<Softmax>()) return softmax_of(*op);
  if (commutes_with_quantization(node)) return moved(node);
  return node.is<Reduce>() || node.is<Pool>() ? summed(node) : std::nullopt;
}

std::optional<Fixed> FixedPoint::dequantized(const ops::Dequantize &op) {
  std::optional<Array> scales = constants.of(op.scale);
  std::optional<double> zero = op.zero_point ? constants.uniform(op.zero_point) : 0;
  if (!scales || op.block_size != 0 || !is_integer(op.x.dtype())) return std::nullopt;
  Fixed x{op.x, 0, get_elements<double>(*scales)};
  if (x.scales.size() > 1) x.axis = normalize_axis(op.axis, op.x.rank()) - op.x.rank();
  bool is_plain = zero && *zero == std::trunc(*zero) &&
                  (op.x.dtype() == DType::int8 ? *zero >= INT8_MIN && *zero <= INT8_MAX
                                               : op.x.dtype() == DType::int16 && *zero == 0);
  if (is_plain) {
    x.zero = static_cast<int64_t>(*zero);
    x.bound = std::max(*zero - value_range(op.x.dtype()).lowest,
                       value_range(op.x.dtype()).highest - *zero);
    return x;
  }
  // Constants of other types, or with a zero point for each channel, may still fit int8.
  std::optional<Array> steps =
      constants.of(dequantize(op.x, Array::from(std::vector(scales->size(), 1.0), scales->shape()),
                              op.zero_point, op.axis));
  if (!steps) return std::nullopt;
  auto [lowest, highest] = std::ranges::minmax(steps->values<double>());
  x.bound = std::max(-lowest, highest);
  if (highest - lowest > UINT8_MAX || x.bound > UINT8_MAX ||
      (op.zero_point && is_float(op.zero_point.dtype())))
    return std::nullopt;
  x.zero = static_cast<int64_t>(std::clamp(0.0, INT8_MIN - lowest, INT8_MAX - highest));
  for (double &step : steps->values<double>()) step += static_cast<double>(x.zero);
  x.quantized = constant(graph_of(op.x), converted(*steps, DType::int8));
  return x;
}

std::optional<Fixed> FixedPoint::moved(const Node &node) {
  std::optional<Fixed> x = node.is<ops::ScatterUpdate>() ? std::nullopt : of(node.operands()[0]);
  if (x && x->scales.size() > 1 && !follow_channels(*x, node)) x = within(*x, sum_room);
  if (!x) return std::nullopt;
  OpArgs args = node.args();
  args.operands[0] = {x->quantized};
  if (auto op = node.as<ops::PadConstant>()) {
    if (constants.uniform(op->value) != 0) return std::nullopt;
    args.operands[1] = {zero_of(*x)};
  }
  x->quantized = build(node.graph(), node.def(), args)[0];
  return x;
}

/// Keeps the scales of a contraction's accumulators, so that the bias can fold into the operator.
std::optional<Fixed> FixedPoint::with_bias(const Fixed &x, const Tensor &bias, double sign) {
  if (x.quantized.dtype() != DType::int32 || x.bound < factor_room / 2) return std::nullopt;
  std::optional<Array> steps =
      constants.of(astype(bias, DType::float64) * sign / Array::from(x.scales, scale_shape(x)));
  double bound = steps ? x.bound + largest_magnitude(get_elements<double>(*steps)) + 1 : INFINITY;
  if (bound >= 0x1p31) return std::nullopt;
  return Fixed{x.quantized + rounded_constant(graph_of(bias), *steps, 1), 0, x.scales, x.axis,
               bound};
}

std::optional<Fixed> FixedPoint::on_common_scale(const Node &node) {
  OpArgs args = node.args();
  std::vector<Tensor *> operands;
  for (size_t i = node.is<ops::Where>() ? 1 : 0; i < args.operands.size(); ++i)
    for (Tensor &x : args.operands[i]) operands.push_back(&x);
  bool adds = node.is<ops::Add>() || node.is<ops::Subtract>();
  for (size_t i = 0; adds && i < (node.is<ops::Add>() ? 2 : 1); ++i)
    if (std::optional<Fixed> x = constants.of(*operands[1 - i]) ? of(*operands[i]) : std::nullopt)
      if (std::optional<Fixed> biased =
              with_bias(*x, *operands[1 - i], node.is<ops::Add>() ? 1 : -1))
        return biased;
  double reach = 0, finest = INFINITY;
  for (const Tensor *x : operands) {
    std::optional<Array> known = constants.of(*x);
    std::optional<Fixed> found = known ? std::nullopt : of(*x);
    if (!known && !found) return std::nullopt;
    double own = known ? largest_magnitude(get_elements<double>(*known)) : found->reach();
    reach = adds ? reach + own : std::max(reach, own);
    if (found) finest = std::min(finest, found->reach());
  }
  // Beside a huge constant, such as a mask has, too few bits would be left for the data.
  if (!(reach > 0) || !std::isfinite(finest) || reach > finest * 0x1p12) return std::nullopt;
  double scale = reach / sum_room;
  for (Tensor *x : operands) {
    std::optional<Array> known = constants.of(*x);
    *x = known ? rounded_constant(node.graph(), *known, scale) : requantized(*of(*x), scale);
    if (!*x) return std::nullopt;
  }
  return Fixed{build(node.graph(), node.def(), args)[0], 0, {scale}, -1, sum_room + 2};
}

std::optional<Fixed> FixedPoint::scaled(const Node &node) {
  std::vector<Tensor> operands = node.operands();
  if (node.is<ops::Multiply>() && constants.of(operands[0])) std::swap(operands[0], operands[1]);
  std::optional<Array> known = constants.of(operands[1]);
  std::optional<Fixed> x = of(operands[0]),
                       other = known || node.is<ops::Divide>() ? std::nullopt : of(operands[1]);
  if (!x || (!known && !other)) return std::nullopt;
  if (known) {
    std::vector<double> factors = get_elements<double>(*known);
    if (node.is<ops::Divide>())
      std::ranges::transform(factors, factors.begin(), [](double value) { return 1 / value; });
    int64_t axis = std::ranges::find(known->shape(), known->size()) - known->shape().end();
    bool is_scale = factors.size() == 1 || (axis < 0 && (x->scales.size() == 1 || x->axis == axis));
    if (is_scale && are_usable(factors) && x->quantized.shape() == node.result().shape()) {
      std::vector<double> scales(std::max(factors.size(), x->scales.size()));
      for (size_t i = 0; i < scales.size(); ++i)
        scales[i] = x->scales[i % x->scales.size()] * factors[i % factors.size()];
      return Fixed{x->quantized, x->zero, scales, factors.size() == 1 ? x->axis : axis, x->bound};
    }
    double scale = largest_magnitude(factors) / factor_room;
    if (!are_usable({scale})) return std::nullopt;
    other = Fixed{rounded_constant(node.graph(), Array::from(factors, known->shape()), scale),
                  0,
                  {scale},
                  -1,
                  factor_room};
  }
  x = within(*x, factor_room);
  other = within(*other, factor_room);
  if (!x || !other) return std::nullopt;
  return Fixed{x->quantized * other->quantized,
               0,
               {x->scales[0] * other->scales[0]},
               -1,
               x->bound * other->bound};
}

std::optional<Fixed> FixedPoint::summed(const Node &node) {
  auto pool = node.as<ops::Pool>();
  auto sum = node.as<ops::Reduce>();
  std::optional<Fixed> x =
      pool || sum->kind == ReduceKind::sum ? of(node.operands()[0]) : std::nullopt;
  if (!x) return std::nullopt;
  auto terms = static_cast<double>(pool ? element_count(pool->kernel)
                                        : element_count(permute(sizes_of(sum->x), sum->axes)));
  if (sum) {
    x = terms <= factor_room * 64 ? within(*x, sum_room * 4 / terms) : std::nullopt;
    return x ? std::optional(Fixed{reduce(x->quantized, ReduceKind::sum, sum->axes), 0, x->scales,
                                   -1, x->bound * terms})
             : std::nullopt;
  }
  // AVG_POOL2D would round to the input's scale first. A convolution with ones keeps the sums.
  if (x->quantized.dtype() != DType::int8 || x->scales.size() > 1) return std::nullopt;
  int64_t channels = pool->x.dim(-1).value();
  Ints shape = joined(Ints{channels, 1}, pool->kernel);
  Tensor zero = zero_of(*x);
  Tensor sums =
      integer_conv(x->quantized, Array::from(std::vector<int8_t>(element_count(shape), 1), shape),
                   zero, {}, conv_options(WindowGeometry::of(*pool, pool->kernel), channels));
  return Fixed{cut_to(sums, node.result().shape()), 0, x->scales, -1, x->bound * terms};
}

std::optional<Fixed> FixedPoint::contracted(const Node &node) {
  auto conv = node.as<ops::Convolve>();
  std::optional<Fixed> x = of(node.operands()[0]);
  std::optional<Fixed> weights = x ? of(node.operands()[1]) : std::nullopt;
  if (!weights || weights->quantized.dtype() != DType::int8 ||
      x->quantized.dtype() == DType::int32 || x->scales.size() > 1)
    return std::nullopt;
  int64_t rank = weights->quantized.rank();
  if (weights->scales.size() > 1 && weights->axis != (conv ? -rank : -1)) return std::nullopt;
  Ints summed_axes = conv ? axis_range(1, rank) : Ints{rank - 2};
  double total =
      weights->bound *
      static_cast<double>(element_count(permute(sizes_of(weights->quantized), summed_axes)));
  if (x->bound * total > sum_room)
    if (std::optional<Array> sums =
            constants.of(reduce(abs(astype(weights->quantized, DType::float64) - weights->zero),
                                ReduceKind::sum, summed_axes)))
      total = largest_magnitude(get_elements<double>(*sums));
  for (double &scale : weights->scales) scale *= x->scales[0];
  std::array zeros{zero_of(*x), zero_of(*weights)};
  Tensor sums = conv
                    ? integer_conv(x->quantized, weights->quantized, zeros[0], zeros[1],
                                   conv_options(WindowGeometry::of(*conv, kernel_of(conv->weights)),
                                                conv->groups))
                    : integer_matmul(x->quantized, weights->quantized, zeros[0], zeros[1]);
  return Fixed{cut_to(sums, node.result().shape()), 0, weights->scales, -1, x->bound * total};
}

/// Two tables give the high and the low byte of each exponential, as 15 bits.
std::optional<Fixed> FixedPoint::softmax_of(const ops::Softmax &op) {
  constexpr int32_t one = 1 << 15;
  std::optional<Fixed> x = of(op.x);
  if (!x || x->quantized.dtype() != DType::int8 || x->scales.size() > 1 ||
      op.x.dim(op.axis).value() > one)
    return std::nullopt;
  Tensor below = astype(x->quantized, DType::int32);
  below = below - astype(max(x->quantized, op.axis, true), DType::int32);
  Tensor index = requantized({below, 0, {1}, -1, UINT8_MAX}, 1, DType::int8, INT8_MAX);
  std::vector<int8_t> highs, lows;
  for (int distance = UINT8_MAX; distance >= 0; --distance) {
    int64_t value = std::llround((one - 1) * std::exp(-distance * x->scales[0]));
    highs.push_back(static_cast<int8_t>(value >> 8));
    lows.push_back(static_cast<int8_t>((value & UINT8_MAX) + INT8_MIN));
  }
  Tensor terms = astype(lookup_table(index, Array::from(highs)), DType::int32) * 256 - INT8_MIN;
  terms = terms + astype(lookup_table(index, Array::from(lows)), DType::int32);
  Tensor total = sum(terms, op.axis, true);
  Tensor raised = terms * one;
  Tensor half = requantized({total, 0, {1}, -1, double{one} * (one - 1)}, 2);
  return Fixed{truncate_divide(raised + half, total), 0, {1.0 / one}, -1, one};
}

} // namespace sartor::tosa
