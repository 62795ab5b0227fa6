// Fourier transforms of eight signals at once, one in each lane, in float64. They use no fused
// multiply-add, so the bits are the same on every CPU.
#pragma once

#include "runtime/ops/workspace.h"

#include <optional>

namespace sartor::fourier {

constexpr int lanes = 8;
/// The longest signal whose packets stay in the L2 cache. A longer one is cut into a matrix.
constexpr int64_t max_packet_length = 2048;

template <typename T>
struct ComplexOf {
  T real, imag;
};
using Complex = ComplexOf<double>;
/// One element of each of the signals.
struct alignas(cache_line_bytes) Packet : ComplexOf<Simd<double, lanes>::Vector> {};

inline Complex conjugate(Complex a) { return {a.real, -a.imag}; }
inline Complex times(Complex a, Complex b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}
/// exp(-2 pi i * step / steps).
Complex root_of_unity(int64_t step, int64_t steps);

/// The radix of each pass. Empty where the length has a prime factor beyond 31, for which
/// Bluestein's algorithm is cheaper.
std::optional<RunVector<int64_t>> radices_of(int64_t length);
/// Whether real rows of this length can be transformed as complex ones of half that.
bool takes_real_rows(int64_t length);

/// Up to `lanes` signals of complex numbers in memory. The strides count complex numbers.
struct Signals {
  /// The same from the complex number `offset` on.
  Signals at(int64_t offset) const {
    return {bytes + offset * (is_wide ? 16 : 8), is_wide, conjugates, signal_stride,
            element_stride};
  }

  std::byte *bytes;
  /// float64, or else float32.
  bool is_wide;
  /// Whether loads and stores negate the imaginary parts.
  bool conjugates;
  int64_t signal_stride, element_stride;
};

/// The tables for transforms of one length, which must have `radices_of`.
struct PacketPlan {
  /// With `is_real`, each signal is `2 * length` real numbers, and its result `length + 1` complex
  /// ones.
  explicit PacketPlan(int64_t length, bool is_real = false);

  int64_t cycles() const { return length * (16 + 4 * std::ssize(radices)); }

  int64_t length;
  bool is_real;
  RunVector<int64_t> radices;
  /// The roots of unity of the order `length`, or twice that for real signals.
  ScratchArray<Complex> roots;
  /// Where the passes leave each frequency.
  ScratchArray<int64_t> places;
};

/// Factors for the results of a transform: frequency k is multiplied by `packets[k]` and
/// `numbers[k]`.
struct Twiddles {
  const Packet *packets = nullptr;
  const Complex *numbers = nullptr;
};

/// Transforms `count` signals. `work` has room for `plan.length` packets.
void transform_packets(const PacketPlan &plan, const Signals &source, const Signals &target,
                       int count, Packet *work, Twiddles twiddles = {});

} // namespace sartor::fourier
