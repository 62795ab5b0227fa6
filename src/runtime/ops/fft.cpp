// The discrete Fourier transform at any length, in O(n log n) and in float64.
#include "runtime/ops/runtime_op.h"

#include <bit>
#include <complex>
#include <cstring>
#include <numbers>

namespace sartor {
namespace {

using Complex = std::complex<double>;
using Signal = RunVector<Complex>;

/// A pass costs `radix` operations per element. Above this radix, Bluestein's algorithm is cheaper.
constexpr int64_t max_radix = 31;

/// A complex multiply without the library call that `operator*` makes to recover infinities.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// exp(-2 pi i * step / steps).
Complex root_of_unity(int64_t step, int64_t steps) {
  return std::polar(1.0,
                    -2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps));
}

/// Empty where the length has a prime factor beyond `max_radix`.
std::optional<RunVector<int64_t>> radices_of(int64_t length) {
  RunVector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= max_radix; ++radix)
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  return length == 1 ? std::optional(radices) : std::nullopt;
}

/// Stockham's algorithm, which needs no reordering, for a length with only small factors.
class MixedRadix {
public:
  explicit MixedRadix(int64_t length)
      : radices_(radices_of(length).value()), roots_(length), spare_(length) {
    for (int64_t i = 0; i < length; ++i) roots_[i] = root_of_unity(i, length);
  }

  void operator()(Signal &x) {
    int64_t stride = 1;
    for (int64_t radix : radices_) {
      if (radix == 4)
        pass(x, std::integral_constant<int64_t, 4>(), stride);
      else if (radix == 2)
        pass(x, std::integral_constant<int64_t, 2>(), stride);
      else
        pass(x, radix, stride);
      x.swap(spare_);
      stride *= radix;
    }
  }

private:
  using Butterfly = std::array<Complex, max_radix>;

  /// The transform of `radix` elements that lie `gap` apart.
  void butterfly(const Complex *x, int64_t radix, int64_t gap, Butterfly &y) const {
    if (radix == 2) {
      y[0] = x[0] + x[gap];
      y[1] = x[0] - x[gap];
    } else if (radix == 4) {
      Complex even_sum = x[0] + x[2 * gap], even_difference = x[0] - x[2 * gap];
      Complex odd_sum = x[gap] + x[3 * gap], odd_difference = x[gap] - x[3 * gap];
      Complex turned(odd_difference.imag(), -odd_difference.real());
      y[0] = even_sum + odd_sum;
      y[1] = even_difference + turned;
      y[2] = even_sum - odd_sum;
      y[3] = even_difference - turned;
    } else {
      for (int64_t k = 0; k < radix; ++k) {
        y[k] = x[0];
        for (int64_t j = 1, turn = k; j < radix; ++j, turn += turn + k < radix ? k : k - radix)
          y[k] += times(x[j * gap], roots_[turn * gap]);
      }
    }
  }

  /// Splits each of `stride` interleaved transforms into `radix` shorter ones, in `spare_`.
  void pass(const Signal &x, auto radix, int64_t stride) {
    int64_t gap = std::ssize(x) / radix;
    Butterfly y;
    for (int64_t first = 0; first < gap; first += stride)
      for (int64_t lane = 0; lane < stride; ++lane) {
        butterfly(&x[first + lane], radix, gap, y);
        Complex *target = &spare_[first * radix + lane];
        target[0] = y[0];
        for (int64_t k = 1; k < radix; ++k) target[k * stride] = times(y[k], roots_[first * k]);
      }
  }

  RunVector<int64_t> radices_;
  Signal roots_, spare_;
};

/// Bluestein's algorithm: the transform as a convolution with a chirp, padded to a power of two.
class ChirpTransform {
public:
  explicit ChirpTransform(int64_t length)
      : chirp_(length), filter_(std::bit_ceil(2 * chirp_.size() - 1)), padded_(filter_.size()),
        transform_(std::ssize(filter_)) {
    // The square of i is kept within one period, so that the angle stays exact.
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), ++i) {
      chirp_[i] = root_of_unity(square, 2 * length);
      filter_[i] = filter_[i == 0 ? 0 : filter_.size() - i] =
          std::conj(chirp_[i]) / static_cast<double>(filter_.size());
    }
    transform_(filter_);
  }

  void operator()(Signal &x) {
    std::ranges::fill(padded_, 0);
    for (size_t i = 0; i < x.size(); ++i) padded_[i] = times(x[i], chirp_[i]);
    transform_(padded_);
    // The inverse transform, computed as conj(forward(conj(x))).
    for (size_t i = 0; i < padded_.size(); ++i)
      padded_[i] = std::conj(times(padded_[i], filter_[i]));
    transform_(padded_);
    for (size_t i = 0; i < x.size(); ++i) x[i] = times(std::conj(padded_[i]), chirp_[i]);
  }

private:
  Signal chirp_, filter_, padded_;
  MixedRadix transform_;
};

template <typename Real, typename Transform>
void transform_each_row(const RuntimeOpCall &call, int64_t length) {
  Transform transform(length);
  Signal row(length);
  double sign = call.arguments[0] != 0 ? -1 : 1; // Conjugating both sides inverts the transform.
  const std::byte *source = call.operands[0].bytes();
  std::byte *target = call.results[0].bytes();
  std::array<Real, 2> pair{};
  for (int64_t left = call.results[0].size() / (2 * length); left > 0; --left) {
    for (Complex &element : row) {
      std::memcpy(pair.data(), std::exchange(source, source + sizeof(pair)), sizeof(pair));
      element = {pair[0], sign * pair[1]};
    }
    transform(row);
    for (const Complex &element : row) {
      pair = {static_cast<Real>(element.real()), static_cast<Real>(sign * element.imag())};
      std::memcpy(std::exchange(target, target + sizeof(pair)), pair.data(), sizeof(pair));
    }
  }
}

template <typename Real>
void transform_rows_of(const RuntimeOpCall &call) {
  const ArrayView &x = call.operands[0];
  int64_t length = x.shape()[x.rank() - 2];
  if (radices_of(length))
    transform_each_row<Real, MixedRadix>(call, length);
  else
    transform_each_row<Real, ChirpTransform>(call, length);
}

void fourier_rows(RuntimeOpCall &call) {
  if (call.results[0].size() == 0) return;
  if (call.results[0].dtype() == DType::float64)
    transform_rows_of<double>(call);
  else
    transform_rows_of<float>(call);
}

} // namespace

std::vector<RuntimeOp> fft_runtime_ops() { return {{"fourier_rows", fourier_rows}}; }

} // namespace sartor
