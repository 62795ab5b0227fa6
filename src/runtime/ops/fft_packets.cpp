// Mixed-radix decimation in frequency, in place and depth first, so that short blocks stay in the
// L1 cache. The store undoes the digit reversal.
#include "runtime/ops/fft_packets.h"

#include "runtime/device/cpu/machine.h"

#include <cmath>
#include <numbers>

namespace sartor::fourier {
namespace {

constexpr int64_t max_radix = 31;
constexpr size_t max_passes = 64;

using Doubles = Simd<double, lanes>::Vector;
using Floats = Simd<float, lanes>::Vector;
using FloatPairs = Simd<float, 2 * lanes>::Vector;
/// A pair of floats in each lane.
using Words = Simd<uint64_t, lanes>::Vector;

Complex times_minus_i(Complex a) { return {a.imag, -a.real}; }

/// Writes each of the `steps` roots of unity. Most follow from others by symmetry.
void write_roots(Complex *roots, int64_t steps) {
  int64_t quarter = steps / 4;
  bool has_quarters = steps % 4 == 0;
  auto write_rotations = [&](int64_t step, Complex root) {
    for (; step < steps; step += quarter, root = times_minus_i(root)) roots[step] = root;
  };
  for (int64_t i = 0; i <= steps / (has_quarters ? 8 : 2); ++i) {
    Complex root = root_of_unity(i, steps);
    if (has_quarters) {
      if (i > 0) write_rotations(quarter - i, times_minus_i(conjugate(root)));
      write_rotations(i, root);
    } else {
      if (i > 0) roots[steps - i] = conjugate(root);
      roots[i] = root;
    }
  }
}

// Functions on packets are always inlined, so that they take the instruction set of their caller.

[[gnu::always_inline]] inline Packet operator+(const Packet &a, const Packet &b) {
  return {{a.real + b.real, a.imag + b.imag}};
}

[[gnu::always_inline]] inline Packet operator-(const Packet &a, const Packet &b) {
  return {{a.real - b.real, a.imag - b.imag}};
}

[[gnu::always_inline]] inline Packet operator*(const Packet &a, double factor) {
  return {{a.real * factor, a.imag * factor}};
}

template <typename T>
[[gnu::always_inline]] inline Packet operator*(const Packet &a, const ComplexOf<T> &b) {
  return {{a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real}};
}

/// a - i b.
[[gnu::always_inline]] inline Packet minus_i(const Packet &a, const Packet &b) {
  return {{a.real + b.imag, a.imag - b.real}};
}

/// a + i b.
[[gnu::always_inline]] inline Packet plus_i(const Packet &a, const Packet &b) {
  return {{a.real - b.imag, a.imag + b.real}};
}

/// One pass over one block. `Radix` is 0 for a radix that only the run knows.
template <int Radix>
struct Pass {
  static constexpr int64_t room = Radix ? Radix : max_radix;

  /// Each output and its mirror image share the sums and differences of mirrored inputs.
  [[gnu::always_inline]] void odd_butterfly(const Packet *x, const Complex *turns,
                                            Packet *y) const {
    const int64_t r = Radix ? Radix : radix;
    Packet sums[room / 2 + 1], differences[room / 2 + 1];
    y[0] = x[0];
    for (int64_t j = 1; j <= r / 2; ++j) {
      sums[j] = x[j * gap] + x[(r - j) * gap];
      differences[j] = x[j * gap] - x[(r - j) * gap];
      y[0] = y[0] + sums[j];
    }
    for (int64_t k = 1; k <= r / 2; ++k) {
      Packet even = x[0] + sums[1] * turns[k].real, odd = differences[1] * turns[k].imag;
      for (int64_t j = 2, turn = k; j <= r / 2; ++j) {
        turn += turn + k < r ? k : k - r;
        even = even + sums[j] * turns[turn].real;
        odd = odd + differences[j] * turns[turn].imag;
      }
      y[k] = plus_i(even, odd);
      y[r - k] = minus_i(even, odd);
    }
  }

  [[gnu::always_inline]] void butterfly(const Packet *x, const Complex *turns, Packet *y) const {
    if constexpr (Radix == 2) {
      y[0] = x[0] + x[gap];
      y[1] = x[0] - x[gap];
    } else if constexpr (Radix == 4) {
      Packet even_sum = x[0] + x[2 * gap], even_difference = x[0] - x[2 * gap];
      Packet odd_sum = x[gap] + x[3 * gap], odd_difference = x[gap] - x[3 * gap];
      y[0] = even_sum + odd_sum;
      y[1] = minus_i(even_difference, odd_difference);
      y[2] = even_sum - odd_sum;
      y[3] = plus_i(even_difference, odd_difference);
    } else {
      odd_butterfly(x, turns, y);
    }
  }

  /// Splits each of `blocks` neighbouring transforms into `radix` shorter ones.
  [[gnu::always_inline]] void run(Packet *x, int64_t blocks) const {
    const int64_t r = Radix ? Radix : radix;
    Complex turns[room];
    for (int64_t k = 0; k < r; ++k) turns[k] = roots[k * gap * root_step];
    for (; blocks > 0; --blocks, x += r * gap)
      for (int64_t j = 0; j < gap; ++j) {
        Packet y[room];
        butterfly(x + j, turns, y);
        if (j > 0)
          for (int64_t k = 1; k < r; ++k) y[k] = y[k] * roots[j * k * root_step];
        for (int64_t k = 0; k < r; ++k) x[j + k * gap] = y[k];
      }
  }

  int64_t radix;
  /// The distance between a butterfly's elements.
  int64_t gap;
  const Complex *roots;
  int64_t root_step;
};

[[gnu::always_inline]] inline void run_passes(const PacketPlan &plan, Packet *x) {
  constexpr int64_t max_cached_length = 256;
  int64_t order = plan.length * (plan.is_real ? 2 : 1);
  // A chunk fits the L1 cache, and takes all its remaining passes before the next one starts.
  int64_t chunk = plan.length;
  for (int64_t radix : plan.radices)
    if (chunk > max_cached_length) chunk /= radix;
  for (int64_t first = 0; first < plan.length; first += chunk)
    for (int64_t length = plan.length; int64_t radix : plan.radices) {
      int64_t gap = length / radix, step = order / length;
      int64_t blocks = length <= chunk ? chunk / length : first % length == 0;
      const Complex *roots = plan.roots.data();
      switch (radix) {
      case 2: Pass<2>{radix, gap, roots, step}.run(x + first, blocks); break;
      case 3: Pass<3>{radix, gap, roots, step}.run(x + first, blocks); break;
      case 4: Pass<4>{radix, gap, roots, step}.run(x + first, blocks); break;
      case 5: Pass<5>{radix, gap, roots, step}.run(x + first, blocks); break;
      default: Pass<0>{radix, gap, roots, step}.run(x + first, blocks);
      }
      length = gap;
    }
}

/// Moves packets from and to memory. Spare lanes point at the last signal, whose own lane is
/// stored after them.
class PacketAccess {
public:
  [[gnu::always_inline]] PacketAccess(const Signals &signals, int count) : signals_(signals) {
    for (int lane = 0; lane < lanes; ++lane)
      starts_[lane] = signals.at(std::min(lane, count - 1) * signals.signal_stride).bytes;
  }

  [[gnu::always_inline]] Packet load(int64_t element) const {
    int64_t index = element * signals_.element_stride;
    Packet x{};
    if (signals_.is_wide) {
      for (int lane = 0; lane < lanes; ++lane) {
        auto number = load_unaligned<Complex>(starts_[lane], index);
        x.real[lane] = number.real;
        x.imag[lane] = number.imag;
      }
    } else {
      Words words{};
      for (int lane = 0; lane < lanes; ++lane)
        words[lane] = load_unaligned<uint64_t>(starts_[lane], index);
      auto pairs = reinterpret_cast<FloatPairs>(words);
      Floats real = __builtin_shufflevector(pairs, pairs, 0, 2, 4, 6, 8, 10, 12, 14);
      Floats imag = __builtin_shufflevector(pairs, pairs, 1, 3, 5, 7, 9, 11, 13, 15);
      x = {{__builtin_convertvector(real, Doubles), __builtin_convertvector(imag, Doubles)}};
    }
    if (signals_.conjugates) x.imag = -x.imag;
    return x;
  }

  [[gnu::always_inline]] void store(int64_t element, const Packet &x) const {
    int64_t index = element * signals_.element_stride;
    Doubles imag = signals_.conjugates ? -x.imag : x.imag;
    if (signals_.is_wide) {
      for (int lane = lanes; lane-- > 0;)
        store_unaligned(starts_[lane], index, Complex{x.real[lane], imag[lane]});
      return;
    }
    auto words = reinterpret_cast<Words>(__builtin_shufflevector(
        __builtin_convertvector(x.real, Floats), __builtin_convertvector(imag, Floats), 0, 8, 1, 9,
        2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
    for (int lane = lanes; lane-- > 0;)
      store_unaligned<uint64_t>(starts_[lane], index, words[lane]);
  }

private:
  Signals signals_;
  std::byte *starts_[lanes];
};

/// `z` is the transform of even + i odd samples. Its symmetries separate the two, and a last
/// butterfly joins them.
[[gnu::always_inline]] inline void store_real_spectrum(const PacketPlan &plan, const Packet *z,
                                                       const PacketAccess &target) {
  target.store(0, {{z[0].real + z[0].imag, Doubles{}}});
  target.store(plan.length, {{z[0].real - z[0].imag, Doubles{}}});
  for (int64_t k = 1; 2 * k <= plan.length; ++k) {
    const Packet &own = z[plan.places[k]], &other = z[plan.places[plan.length - k]];
    Packet mirror{{other.real, -other.imag}};
    Packet even = (own + mirror) * 0.5, odd = (own - mirror) * 0.5 * plan.roots[k];
    Packet far = plus_i(even, odd);
    target.store(plan.length - k, {{far.real, -far.imag}});
    target.store(k, minus_i(even, odd));
  }
}

struct PacketJob {
  const PacketPlan &plan;
  const Signals &source, &target;
  int count;
  Packet *work;
  Twiddles twiddles;

  [[gnu::always_inline]] void run() const {
    const int64_t length = plan.length;
    Packet *x = work;
    PacketAccess from(source, count);
    for (int64_t i = 0; i < length; ++i) x[i] = from.load(i);
    run_passes(plan, x);
    PacketAccess to(target, count);
    if (plan.is_real) return store_real_spectrum(plan, x, to);
    const int64_t *places = plan.places.data();
    if (twiddles.packets)
      for (int64_t k = 1; k < length; ++k)
        x[places[k]] = x[places[k]] * twiddles.packets[k] * twiddles.numbers[k];
    for (int64_t k = 0; k < length; ++k) to.store(k, x[places[k]]);
  }
};

#if defined(__x86_64__)
[[gnu::target("avx512f")]] void run_with_avx512(const PacketJob &job) { job.run(); }
[[gnu::target("avx2")]] void run_with_avx2(const PacketJob &job) { job.run(); }
#endif
void run_with_baseline(const PacketJob &job) { job.run(); }

auto fastest_packet_runner() {
#if defined(__x86_64__)
  if (machine_has("avx512")) return run_with_avx512;
  if (machine_has("avx2")) return run_with_avx2;
#endif
  return run_with_baseline;
}

} // namespace

Complex root_of_unity(int64_t step, int64_t steps) {
  double angle = -2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps);
  return {std::cos(angle), std::sin(angle)};
}

std::optional<RunVector<int64_t>> radices_of(int64_t length) {
  RunVector<int64_t> radices;
  radices.reserve(max_passes);
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= max_radix && length > 1; ++radix)
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  return length == 1 ? std::optional(radices) : std::nullopt;
}

bool takes_real_rows(int64_t length) {
  return length > 0 && length % 2 == 0 && length <= 2 * max_packet_length &&
         radices_of(length / 2).has_value();
}

PacketPlan::PacketPlan(int64_t length, bool is_real)
    : length(length), is_real(is_real), radices(radices_of(length).value()),
      roots(length * (is_real ? 2 : 1)), places(length) {
  write_roots(roots.data(), length * (is_real ? 2 : 1));
  // Each pass sorts the frequencies by their next digit, from the lowest on.
  places[0] = 0;
  int64_t known = 1, gap = length;
  for (int64_t radix : radices) {
    gap /= radix;
    for (int64_t k = known; k < known * radix; ++k) places[k] = places[k - known] + gap;
    known *= radix;
  }
}

void transform_packets(const PacketPlan &plan, const Signals &source, const Signals &target,
                       int count, Packet *work, Twiddles twiddles) {
  static const auto run = fastest_packet_runner();
  run({plan, source, target, count, work, twiddles});
}

} // namespace sartor::fourier
