// The discrete Fourier transform at any length, in O(n log n) and in float64. The length alone
// chooses the algorithm. Each has a `Workspace`, and takes up to `batch` rows in a call.
#include "runtime/ops/runtime_op.h"

#include "runtime/ops/fft_packets.h"

#include <bit>

namespace sartor::fourier {
namespace {

/// The approximate costs of a sine with its cosine, and of a product of complex numbers.
constexpr int64_t root_cycles = 60, product_cycles = 3;

Signals wide_rows(const ScratchArray<Complex> &array, int64_t length) {
  return {reinterpret_cast<std::byte *>(array.data()), true, false, length, 1};
}

Signals with_strides(Signals signals, int64_t signal_stride, int64_t element_stride) {
  signals.signal_stride = signal_stride;
  signals.element_stride = element_stride;
  return signals;
}

/// Short rows, with one in each lane.
class ShortTransform {
public:
  static constexpr int batch = lanes;
  using Workspace = ScratchArray<Packet>;

  ShortTransform(int64_t length, Workers /*workers*/, bool is_real = false)
      : plan_(length, is_real) {}

  int64_t cycles() const { return plan_.cycles(); }
  Workspace make_workspace(int /*threads*/) const { return Workspace(plan_.length); }

  void operator()(const Signals &source, const Signals &target, int count, Workspace &work,
                  Workers /*workers*/) const {
    transform_packets(plan_, source, target, count, work.data());
  }

private:
  PacketPlan plan_;
};

/// The four-step algorithm. A row is seen as a matrix, whose columns are transformed and
/// multiplied by twiddle factors. The transforms of its rows are then the result's columns.
class LongTransform {
public:
  static constexpr int batch = 1;
  struct Workspace {
    ScratchArray<Complex> matrix;
    /// These two have a part for each share of the work.
    ScratchArray<Packet> packets;
    ScratchArray<Complex> factors;
    int64_t shares;
  };

  LongTransform(int64_t length, Workers /*workers*/)
      : down_(height_for(length)), across_(length / down_.length), fine_roots_(across_.length),
        lane_factors_(down_.length) {
    for (int64_t i = 0; i < across_.length; ++i) fine_roots_[i] = root_of_unity(i, length);
    ScratchArray<Complex> powers(down_.length);
    for (int lane = 0; lane < lanes; ++lane) {
      write_powers(lane, powers.data());
      for (int64_t k = 0; k < down_.length; ++k) {
        lane_factors_[k].real[lane] = powers[k].real;
        lane_factors_[k].imag[lane] = powers[k].imag;
      }
    }
  }

  int64_t cycles() const {
    return (down_.cycles() * across_.length + across_.cycles() * down_.length) / lanes;
  }

  Workspace make_workspace(int threads) const {
    int64_t shares = std::min<int64_t>(threads, ceil_divide(across_.length, lanes));
    return {ScratchArray<Complex>(down_.length * matrix_stride()),
            ScratchArray<Packet>(shares * across_.length),
            ScratchArray<Complex>(shares * down_.length), shares};
  }

  void operator()(const Signals &source, const Signals &target, int /*count*/, Workspace &work,
                  Workers workers) const {
    int64_t height = down_.length, width = across_.length;
    Signals matrix = wide_rows(work.matrix, matrix_stride());
    auto in_packets = [&](int64_t signals, auto transform) {
      int64_t packets = ceil_divide(signals, lanes);
      workers.for_each(work.shares, [&](int64_t share) {
        for (int64_t i = packets * share / work.shares; i < packets * (share + 1) / work.shares;
             ++i)
          transform(share, i * lanes,
                    static_cast<int>(std::min<int64_t>(lanes, signals - i * lanes)));
      });
    };
    in_packets(width, [&](int64_t share, int64_t column, int count) {
      Complex *factors = &work.factors[share * height];
      write_powers(column, factors);
      transform_packets(down_, with_strides(source.at(column), 1, width),
                        with_strides(matrix.at(column), 1, matrix_stride()), count,
                        &work.packets[share * width], {lane_factors_.data(), factors});
    });
    in_packets(height, [&](int64_t share, int64_t row, int count) {
      transform_packets(across_, matrix.at(row * matrix_stride()),
                        with_strides(target.at(row), 1, height), count,
                        &work.packets[share * width]);
    });
  }

private:
  /// The largest divisor up to the square root.
  static int64_t height_for(int64_t length) {
    int64_t height = 1;
    for (int64_t divisor = 2; divisor * divisor <= length; ++divisor)
      if (length % divisor == 0) height = divisor;
    return height;
  }

  /// Padded, since a power of two would put a whole column into one set of the cache.
  int64_t matrix_stride() const { return round_up(across_.length, 2 * lanes) + lanes; }

  /// The twiddle factors of one column, each as the product of a coarse and a fine root.
  void write_powers(int64_t column, Complex *powers) const {
    for (int64_t k = 0, coarse = 0, fine = 0; k < down_.length; ++k) {
      powers[k] = times(down_.roots[coarse], fine_roots_[fine]);
      fine += column;
      if (fine >= across_.length) fine -= across_.length, ++coarse;
    }
  }

  PacketPlan down_, across_;
  ScratchArray<Complex> fine_roots_;
  /// The twiddle factors of the first packet of columns.
  ScratchArray<Packet> lane_factors_;
};

int64_t padded_for_chirp(int64_t length) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
}

Complex load_number(const Signals &row, int64_t index) {
  Complex x{};
  if (row.is_wide) {
    x = load_unaligned<Complex>(row.bytes, index);
  } else {
    auto narrow = load_unaligned<ComplexOf<float>>(row.bytes, index);
    x = {narrow.real, narrow.imag};
  }
  return row.conjugates ? conjugate(x) : x;
}

void store_number(const Signals &row, int64_t index, Complex x) {
  if (row.conjugates) x = conjugate(x);
  if (row.is_wide) return store_unaligned(row.bytes, index, x);
  store_unaligned(row.bytes, index,
                  ComplexOf<float>{static_cast<float>(x.real), static_cast<float>(x.imag)});
}

/// Bluestein's algorithm: the transform as a convolution with a chirp, padded to a power of two.
template <typename Transform>
class ChirpTransform {
public:
  static constexpr int batch = Transform::batch;
  struct Workspace {
    ScratchArray<Complex> rows;
    typename Transform::Workspace inner;
  };

  ChirpTransform(int64_t length, Workers workers)
      : length_(length), padded_(padded_for_chirp(length)), transform_(padded_, workers),
        chirp_(length), filter_(padded_) {
    std::fill_n(filter_.data(), padded_, Complex{});
    Complex scale{1 / static_cast<double>(padded_), 0};
    workers.for_ranges(length, root_cycles, [&](int64_t first, int64_t end) {
      // The square of i is kept within one period, so that the angle stays exact.
      auto square = static_cast<int64_t>(__int128_t{first} * first % (2 * __int128_t{length}));
      for (int64_t i = first; i < end; square = (square + 2 * i + 1) % (2 * length), ++i) {
        chirp_[i] = root_of_unity(square, 2 * length);
        filter_[i] = filter_[i == 0 ? 0 : padded_ - i] = times(conjugate(chirp_[i]), scale);
      }
    });
    auto work = transform_.make_workspace(workers.threads());
    Signals filter = wide_rows(filter_, padded_);
    transform_(filter, filter, 1, work, workers.worth(transform_.cycles()));
  }

  int64_t cycles() const { return 2 * (transform_.cycles() + batch * padded_ * product_cycles); }

  Workspace make_workspace(int threads) const {
    return {ScratchArray<Complex>(batch * padded_), transform_.make_workspace(threads)};
  }

  void operator()(const Signals &source, const Signals &target, int count, Workspace &work,
                  Workers workers) const {
    auto for_each_element = [&](int64_t length, auto update) {
      for (int row = 0; row < count; ++row)
        workers.for_ranges(length, product_cycles, [&](int64_t first, int64_t end) {
          for (int64_t i = first; i < end; ++i) update(row, i, work.rows[row * padded_ + i]);
        });
    };
    Signals rows = wide_rows(work.rows, padded_);
    for_each_element(padded_, [&](int row, int64_t i, Complex &x) {
      x = i < length_ ? times(load_number(source, row * length_ + i), chirp_[i]) : Complex{};
    });
    transform_(rows, rows, count, work.inner, workers);
    // The inverse transform, computed as conj(forward(conj(x))).
    for_each_element(padded_,
                     [&](int, int64_t i, Complex &x) { x = conjugate(times(x, filter_[i])); });
    transform_(rows, rows, count, work.inner, workers);
    for_each_element(length_, [&](int row, int64_t i, Complex &x) {
      store_number(target, row * length_ + i, times(conjugate(x), chirp_[i]));
    });
  }

private:
  int64_t length_, padded_;
  Transform transform_;
  ScratchArray<Complex> chirp_, filter_;
};

/// Conjugating both sides inverts the transform.
Signals rows_of(const ArrayView &array, int64_t length, const RuntimeOpCall &call) {
  return {array.bytes(), array.dtype() == DType::float64, call.arguments[0] != 0, length, 1};
}

/// `length` counts the complex numbers of an operand's row.
template <typename Transform>
void transform_each_row(const RuntimeOpCall &call, int64_t length, const Transform &transform) {
  const ArrayView &result = call.results[0];
  int64_t result_length = result.shape()[result.rank() - 2];
  int64_t rows = result.size() / (2 * result_length);
  Signals source = rows_of(call.operands[0], length, call);
  Signals target = rows_of(result, result_length, call);
  // With a row for each thread, no thread shares its row.
  int sharers = rows < call.workers.threads() ? call.workers.threads() : 1;
  call.workers.for_problems(
      ceil_divide(rows, Transform::batch), transform.cycles(),
      [&] { return transform.make_workspace(sharers); },
      [&](typename Transform::Workspace &work, int64_t index, Workers workers) {
        int64_t first = index * Transform::batch;
        transform(source.at(first * length), target.at(first * result_length),
                  static_cast<int>(std::min<int64_t>(Transform::batch, rows - first)), work,
                  workers);
      });
}

void fourier_rows(RuntimeOpCall &call) {
  if (call.results[0].size() == 0) return;
  const ArrayView &x = call.operands[0];
  int64_t length = x.shape()[x.rank() - 2];
  Workers workers = call.workers;
  if (x.shape().back() == 1) {
    if (!takes_real_rows(length)) fail("internal error: real rows cannot have the length ", length);
    transform_each_row(call, length / 2, ShortTransform(length / 2, workers, true));
  } else if (!radices_of(length)) {
    if (padded_for_chirp(length) <= max_packet_length)
      transform_each_row(call, length, ChirpTransform<ShortTransform>(length, workers));
    else
      transform_each_row(call, length, ChirpTransform<LongTransform>(length, workers));
  } else if (length <= max_packet_length) {
    transform_each_row(call, length, ShortTransform(length, workers));
  } else {
    transform_each_row(call, length, LongTransform(length, workers));
  }
}

} // namespace
} // namespace sartor::fourier

std::vector<sartor::RuntimeOp> sartor::fft_runtime_ops() {
  return {{"fourier_rows", fourier::fourier_rows}};
}
