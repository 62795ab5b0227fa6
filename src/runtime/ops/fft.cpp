// The discrete Fourier transform at any length, in O(n log n) and in float64.
#include "runtime/ops/runtime_op.h"

#include "runtime/ops/workspace.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace sartor {
namespace {

/// The real and the imaginary part, in one register.
using Complex = Simd<double, 2>::Vector;
using Signal = ScratchArray<Complex>;

/// A pass costs `radix` operations per element. Above this radix, Bluestein's algorithm is cheaper.
constexpr int64_t max_radix = 31;

Complex conjugate(Complex a) { return Complex{a[0], -a[1]}; }
Complex times_minus_i(Complex a) { return Complex{a[1], -a[0]}; }
Complex times(Complex a, Complex b) {
  return a * b[0] + Complex{a[1], a[0]} * Complex{-b[1], b[1]};
}

/// The approximate costs of a sine with its cosine, and of a pass for each element.
constexpr int64_t root_cycles = 60, pass_cycles = 3;

/// exp(-2 pi i * step / steps).
Complex root_of_unity(int64_t step, int64_t steps) {
  double angle = -2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps);
  return Complex{std::cos(angle), std::sin(angle)};
}

/// Writes each of the `steps` roots of unity. Most follow from others by symmetry.
void write_roots(Complex *roots, int64_t steps, Workers workers) {
  int64_t quarter = steps / 4;
  bool has_quarters = steps % 4 == 0;
  workers.for_ranges(steps / (has_quarters ? 8 : 2) + 1, root_cycles, [=](int64_t i, int64_t end) {
    auto write_rotations = [&](int64_t step, Complex root) {
      for (; step < steps; step += quarter, root = times_minus_i(root)) roots[step] = root;
    };
    for (; i < end; ++i) {
      Complex root = root_of_unity(i, steps);
      if (has_quarters) {
        if (i > 0) write_rotations(quarter - i, times_minus_i(conjugate(root)));
        write_rotations(i, root);
      } else {
        if (i > 0) roots[steps - i] = conjugate(root);
        roots[i] = root;
      }
    }
  });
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
  MixedRadix(int64_t length, Workers workers)
      : length_(length), radices_(radices_of(length).value()), roots_(length) {
    write_roots(roots_.data(), length, workers);
  }

  int64_t buffer_length() const { return length_; }
  int64_t cycles() const { return length_ * pass_cycles * (std::ssize(radices_) + 1); }

  /// Transforms `x`, and returns whichever of the two buffers holds the result.
  Complex *operator()(Complex *x, Complex *spare, Workers workers) const {
    int64_t stride = 1;
    for (int64_t radix : radices_) {
      workers.for_ranges(length_ / radix, radix * pass_cycles, [&](int64_t first, int64_t end) {
        if (radix == 4)
          pass(x, spare, std::integral_constant<int64_t, 4>(), stride, first, end);
        else if (radix == 2)
          pass(x, spare, std::integral_constant<int64_t, 2>(), stride, first, end);
        else if (radix == 3)
          pass(x, spare, std::integral_constant<int64_t, 3>(), stride, first, end);
        else if (radix == 5)
          pass(x, spare, std::integral_constant<int64_t, 5>(), stride, first, end);
        else
          pass(x, spare, radix, stride, first, end);
      });
      std::swap(x, spare);
      stride *= radix;
    }
    return x;
  }

private:
  using Butterfly = std::array<Complex, max_radix>;

  /// The transform of `radix` elements that lie `gap` apart.
  void butterfly(const Complex *x, auto radix, int64_t gap, Butterfly &y) const {
    if (radix == 2) {
      y[0] = x[0] + x[gap];
      y[1] = x[0] - x[gap];
    } else if (radix == 4) {
      Complex even_sum = x[0] + x[2 * gap], even_difference = x[0] - x[2 * gap];
      Complex odd_sum = x[gap] + x[3 * gap], odd_difference = x[gap] - x[3 * gap];
      Complex turned = times_minus_i(odd_difference);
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

  /// Splits each of `stride` interleaved transforms into `radix` shorter ones. Computes only the
  /// butterflies from `begin` to `end`.
  void pass(const Complex *x, Complex *result, auto radix, int64_t stride, int64_t begin,
            int64_t end) const {
    int64_t gap = length_ / radix;
    Butterfly y, twiddles;
    for (int64_t first = begin - begin % stride, at = begin; first < end; first += stride) {
      for (int64_t k = 1; k < radix; ++k) twiddles[k] = roots_[first * k];
      for (int64_t stop = std::min(first + stride, end); at < stop; ++at) {
        butterfly(x + at, radix, gap, y);
        Complex *target = result + first * (radix - 1) + at;
        target[0] = y[0];
        for (int64_t k = 1; k < radix; ++k) target[k * stride] = times(y[k], twiddles[k]);
      }
    }
  }

  int64_t length_;
  RunVector<int64_t> radices_;
  Signal roots_;
};

/// Bluestein's algorithm: the transform as a convolution with a chirp, padded to a power of two.
class ChirpTransform {
public:
  ChirpTransform(int64_t length, Workers workers)
      : length_(length), padded_(static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1))),
        transform_(padded_, workers), chirp_(length), filter_(padded_) {
    std::fill_n(filter_.data(), padded_, Complex{});
    workers.for_ranges(length, root_cycles, [&](int64_t first, int64_t end) {
      // The square of i is kept within one period, so that the angle stays exact.
      auto square = static_cast<int64_t>(__int128_t{first} * first % (2 * __int128_t{length}));
      for (int64_t i = first; i < end; square = (square + 2 * i + 1) % (2 * length), ++i) {
        chirp_[i] = root_of_unity(square, 2 * length);
        filter_[i] = filter_[i == 0 ? 0 : padded_ - i] =
            conjugate(chirp_[i]) / static_cast<double>(padded_);
      }
    });
    Signal spare(padded_);
    if (transform_(filter_.data(), spare.data(), workers) == spare.data())
      std::copy_n(spare.data(), padded_, filter_.data());
  }

  int64_t buffer_length() const { return padded_; }
  int64_t cycles() const { return 2 * transform_.cycles(); }

  Complex *operator()(Complex *x, Complex *spare, Workers workers) const {
    auto update = [&](Complex *signal, int64_t count, auto new_value) {
      workers.for_ranges(count, pass_cycles, [&](int64_t first, int64_t end) {
        for (int64_t i = first; i < end; ++i) signal[i] = new_value(i);
      });
    };
    update(x, padded_, [&](int64_t i) { return i < length_ ? times(x[i], chirp_[i]) : Complex{}; });
    if (transform_(x, spare, workers) == spare) std::swap(x, spare);
    // The inverse transform, computed as conj(forward(conj(x))).
    update(x, padded_, [&](int64_t i) { return conjugate(times(x[i], filter_[i])); });
    x = transform_(x, spare, workers);
    update(x, length_, [&](int64_t i) { return times(conjugate(x[i]), chirp_[i]); });
    return x;
  }

private:
  int64_t length_, padded_;
  MixedRadix transform_;
  Signal chirp_, filter_;
};

template <typename Real, typename Transform>
void transform_each_row(const RuntimeOpCall &call, int64_t length) {
  using Pair = std::array<Real, 2>;
  const Transform transform(length, call.workers);
  double sign = call.arguments[0] != 0 ? -1 : 1; // Conjugating both sides inverts the transform.
  auto transform_row = [&](Signal &buffers, int64_t row, Workers workers) {
    const std::byte *source = call.operands[0].bytes() + row * length * sizeof(Pair);
    std::byte *target = call.results[0].bytes() + row * length * sizeof(Pair);
    Complex *x = buffers.data();
    workers.for_ranges(length, 2, [=](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        auto pair = load_unaligned<Pair>(source, i);
        x[i] = Complex{pair[0], sign * pair[1]};
      }
    });
    const Complex *y = transform(x, x + transform.buffer_length(), workers);
    workers.for_ranges(length, 2, [=](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i)
        store_unaligned(target, i,
                        Pair{static_cast<Real>(y[i][0]), static_cast<Real>(sign * y[i][1])});
    });
  };
  call.workers.for_problems(
      call.results[0].size() / (2 * length), transform.cycles(),
      [&] { return Signal(2 * transform.buffer_length()); }, transform_row);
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
