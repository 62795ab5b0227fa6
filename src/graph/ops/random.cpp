// Philox 4x32-10 is from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
#include "graph/rules.h"

#include "support/integer.h"

#include <cmath>
#include <numbers>

namespace sartor::ops {
namespace {

constexpr int64_t low_word = 0xffffffff;

std::vector<TensorType> drawn_types(const Tensor &state, DType dtype, const Shape &shape) {
  if (state.dtype() != DType::uint64 || state.rank() != 1)
    fail("the state must be uint64[3], got ", state.type());
  require_equal(state.dim(0), 3, "the state's length ({}) must be {}");
  for (const Dim &size : shape) require_size(size);
  return {{dtype, shape}, {DType::uint64, {3}}};
}

template <typename Op>
std::vector<TensorType> drawn_floats(const Op &op) {
  if (!is_float(op.dtype) || is_storage(op.dtype))
    fail("dtype must be a float of 16 bits or more, got ", op.dtype);
  return drawn_types(op.state, op.dtype, op.shape);
}

void expect_spread(double loc, double scale) {
  if (!std::isfinite(loc) || !std::isfinite(scale) || scale < 0)
    fail("expected a finite mean and a finite scale of 0 or more, got ", loc, " and ", scale);
}

Array column(uint64_t top, uint64_t bottom) { return Array::from<uint64_t>({top, bottom}, {2, 1}); }

/// The low and high halves of the 128-bit counter, advanced by `steps`.
Tensor counters_after(const std::vector<Tensor> &state, const Tensor &steps) {
  Tensor low = state[0] + astype(steps, DType::uint64);
  return concatenate({low, state[1] + astype(less(low, state[0]), DType::uint64)});
}

/// The four output words for each column of `counters`, as a row. Words 0 and 2 go through the
/// rounds as one tensor, and 1 and 3 as another, so each round is one kernel. Bits above 32 are
/// masked only when needed.
Tensor philox(const Tensor &counters, const Tensor &key) {
  constexpr int rounds = 10;
  Tensor even = counters;
  Tensor odd = right_shift(counters, 32);
  Tensor round_key = right_shift(key, column(0, 32));
  for (int round = 0; round < rounds; ++round) {
    Tensor product = flip(bitwise_and(even, low_word) * column(0xd2511f53, 0xcd9e8d57), 0);
    even = bitwise_xor(bitwise_xor(right_shift(product, 32), odd), round_key);
    odd = product;
    round_key = round_key + column(0x9e3779b9, 0xbb67ae85);
  }
  Tensor words = concatenate({astype(even, DType::uint32), astype(odd, DType::uint32)}, 1);
  return transpose(reshape(words, {4, counters.dim(1)}));
}

struct Drawn {
  Tensor values, state;
};

/// Uniform values in [0, 1), with the precision of float64 if that is `dtype`, or else of float32.
Drawn fractions(const Tensor &state, const Shape &shape, DType dtype) {
  if (dtype != DType::float64) {
    std::vector<Tensor> bits = random_bits(state, shape);
    return {astype(right_shift(bits[0], 8), DType::float32) * 0x1p-24, bits[1]};
  }
  std::vector<Tensor> bits = random_bits(state, joined(Shape{2}, shape));
  Tensor high = astype(right_shift(take(bits[0], 0, 0), 11), dtype) * 0x1p-21;
  return {high + astype(take(bits[0], 1, 0), dtype) * 0x1p-53, bits[1]};
}

/// Winitzki's estimate, which is good to three digits, and then Newton's method.
Tensor inverse_erf(const Tensor &y) {
  constexpr double a = 0.147;
  Tensor logarithm = log(1 - square(y));
  Tensor t = logarithm / 2 + 2 / (std::numbers::pi * a);
  Tensor magnitude = sqrt(sqrt(square(t) - logarithm / a) - t);
  Tensor x = magnitude * sign(y);
  for (int step = 0; step < 3; ++step) {
    Tensor excess = erf(x) - y;
    x = x - excess * exp(square(x)) * (0.5 / std::numbers::inv_sqrtpi);
  }
  return x;
}

double erf_at(double deviations) { return std::erf(deviations / std::numbers::sqrt2); }

} // namespace

TensorType RandomState::infer() const {
  if (seed.rank() != 0) fail("the seed must be a scalar, got ", seed.type());
  return {DType::uint64, {3}};
}

Tensor RandomState::decompose() const {
  return astype(seed, DType::uint64) * Array::from<uint64_t>({0, 0, 1});
}

std::vector<TensorType> RandomBits::infer() const {
  return drawn_types(state, DType::uint32, shape);
}

std::vector<Tensor> RandomBits::decompose() const {
  Graph graph = graph_of(state);
  Dim count = element_count(shape);
  Dim blocks = ceil_divide(count, 4);
  std::vector<Tensor> parts = split(reshape(state, {3, 1}), 3);
  Tensor rows = philox(counters_after(parts, iota(graph, blocks)), parts[2]);
  Tensor words = reshape(slice_view(reshape(rows, {blocks * 4}), {0}, {count}, {1}), shape);
  Tensor next = concatenate({counters_after(parts, sizes(graph, {blocks})), parts[2]});
  return {words, reshape(next, {3})};
}

std::vector<TensorType> RandomUniform::infer() const {
  if (!std::isfinite(high - low) || high < low)
    fail("expected finite bounds with low at most high, got ", low, " and ", high);
  return drawn_floats(*this);
}

std::vector<Tensor> RandomUniform::decompose() const {
  auto [fraction, next] = fractions(state, shape, dtype);
  // Add the range in two halves, since high - low may overflow the type.
  Tensor half = fraction * ((high - low) / 2);
  Tensor values = astype(half + low + half, dtype);
  return {where(less(values, high), values, low), next}; // Rounding may reach `high`.
}

std::vector<TensorType> RandomNormal::infer() const {
  expect_spread(loc, scale);
  return drawn_floats(*this);
}

/// The Box-Muller transform, which makes two normal values from two uniform ones.
std::vector<Tensor> RandomNormal::decompose() const {
  Dim count = element_count(shape);
  auto [fraction, next] = fractions(state, {2, ceil_divide(count, 2)}, dtype);
  Tensor radius = sqrt(log(1 - take(fraction, 0, 0)) * -2) * scale;
  Tensor angle = take(fraction, 1, 0) * (2 * std::numbers::pi);
  Tensor values = concatenate({radius * cos(angle), radius * sin(angle)});
  return {astype(reshape(slice_view(values, {0}, {count}, {1}), shape) + loc, dtype), next};
}

std::vector<TensorType> RandomTruncatedNormal::infer() const {
  expect_spread(loc, scale);
  double share = (erf_at(upper) - erf_at(lower)) / 2;
  if (std::isnan(share) || share < 1e-9)
    fail("the range must hold 1e-9 or more of the distribution, got ", lower, " to ", upper);
  return drawn_floats(*this);
}

/// Inverts the distribution function, in float64 for the sake of the tails.
std::vector<Tensor> RandomTruncatedNormal::decompose() const {
  constexpr double below_one = 1 - 0x1p-52;
  double first = std::max(erf_at(lower), -below_one);
  double last = std::min(erf_at(upper), below_one);
  auto [fraction, next] = fractions(state, shape, DType::float64);
  Tensor deviations = inverse_erf(fraction * (last - first) + first) * std::numbers::sqrt2;
  return {astype(clip(deviations, lower, upper) * scale + loc, dtype), next};
}

std::vector<TensorType> RandomBernoulli::infer() const {
  return drawn_types(state, DType::boolean, p.shape());
}

std::vector<Tensor> RandomBernoulli::decompose() const {
  auto [fraction, next] = fractions(state, p.shape(), p.dtype());
  return {less(fraction, p), next};
}

std::vector<TensorType> RandomCategorical::infer() const {
  require({Relation::at_most, 1, logits.dim(-1), "a draw needs {} class or more, got {}"});
  return drawn_types(state, DType::int64,
                     joined(sublist(logits.shape(), 0, logits.rank() - 1), Shape{count}));
}

/// Inverse CDF sampling: sorts the draws together with the classes' cumulative probabilities, and
/// counts the classes before each draw.
std::vector<Tensor> RandomCategorical::decompose() const {
  Dim classes = logits.dim(-1);
  auto [fraction, next] = fractions(state, infer()[0].shape, DType::float64);
  Tensor shares = cumsum(astype(exp(logits - max(logits, -1, true)), DType::float64), -1);
  Tensor draws = fraction * slice(shares, {classes - 1}, {classes}, {-1});
  Tensor order = argsort(concatenate({shares, draws}, -1));
  Tensor passed = cumsum(astype(less(order, classes), DType::int64), -1);
  Tensor picks = split(scatter_along_axis(passed, order, passed), 0, -1, {classes, count})[1];
  return {minimum(picks, classes - 1), next}; // NaN probabilities may sort anywhere.
}

std::vector<TensorType> Dropout::infer() const {
  if (std::isnan(rate) || rate < 0 || rate >= 1)
    fail("the rate must be from 0 to below 1, got ", rate);
  return drawn_types(state, x.dtype(), x.shape());
}

std::vector<Tensor> Dropout::decompose() const {
  auto [fraction, next] = fractions(state, x.shape(), DType::float32);
  Tensor is_dropped = less(fraction, rate);
  return {where(is_dropped, 0, x * (1 / (1 - rate))), next};
}

} // namespace sartor::ops
