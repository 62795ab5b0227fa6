// Fourier transforms and complex numbers.
#include "import/torch/rules.h"
#include "sartor/pad.h"

#include <numbers>

namespace sartor::torch {
namespace {

/// Where one side is real, the other has only half of the last transformed axis.
enum class Signal : uint8_t { complex, from_real, to_real };

/// A length of -1 is the default one. `norm` is as in NumPy.
Tensor transformed(Tensor x, Signal signal, bool is_inverse, const Ints &axes, const Shape &lengths,
                   const std::string &norm) {
  if (x.dtype() == DType::float64) fail("expected a transform in complex64, got complex128");
  if (!is_complex(x.dtype())) x = with_dtype(x, DType::float32);
  // Sartor transforms real numbers forward and gives them back by the inverse. The other direction
  // has the conjugate spectrum.
  if (signal == (is_inverse ? Signal::from_real : Signal::to_real)) {
    std::string opposite = norm == "ortho" ? norm : norm == "forward" ? "backward" : "forward";
    return conjugate(transformed(conjugate(x), signal, !is_inverse, axes, lengths, opposite));
  }
  expect_length("s", lengths, std::ssize(axes));
  if (axes.empty()) return x;
  if (signal == Signal::from_real) x = rfft(x, lengths.back(), axes.back(), norm);
  for (size_t i = 0; i + (signal == Signal::complex ? 0 : 1) < axes.size(); ++i)
    x = (is_inverse ? ifft : fft)(x, lengths[i], axes[i], norm);
  return signal == Signal::to_real ? irfft(x, lengths.back(), axes.back(), norm) : x;
}

/// By default it transforms the last `Count` axes, or for 0, one for each length, or else all.
template <int64_t Count, Signal Kind, bool IsInverse>
Results transform(Call &n) {
  Tensor x = n.input();
  Shape lengths = n.sizes(Count == 1 ? "n" : "s");
  int64_t count = Count > 0 ? Count : lengths.empty() ? x.rank() : std::ssize(lengths);
  Ints axes = n.has("dim") ? n.integers("dim") : axis_range(-count, 0);
  if (lengths.empty()) lengths.assign(axes.size(), -1);
  return transformed(x, Kind, IsInverse, axes, lengths, n.text("norm", "backward"));
}

/// `normalization` divides by 1, by the root of the length, or by the length.
template <Signal Kind>
Results core_transform(Call &n) {
  constexpr std::array norms{"backward", "ortho", "forward"};
  int64_t code = n.integer("normalization", 0);
  if (code < 0 || code > 2) fail("normalization must be 0, 1 or 2, got ", code);
  bool is_inverse = !n.flag("forward", Kind != Signal::to_real);
  Ints axes = n.integers("dim");
  Shape lengths(axes.size(), -1);
  if (!axes.empty()) lengths.back() = n.size("last_dim_size", -1);
  return transformed(n.input(), n.flag("onesided", true) ? Kind : Signal::complex, is_inverse, axes,
                     lengths, norms[is_inverse ? 2 - code : code]);
}

template <bool IsInverse>
Results shift_spectrum(Call &n) {
  Tensor x = n.input();
  for (int64_t axis : n.has("dim") ? n.integers("dim") : axis_range(0, x.rank())) {
    Dim size = x.dim(axis), cut = (size + (IsInverse ? 0 : 1)) / 2;
    Tensors parts = split(x, 0, axis, {cut, size - cut});
    x = concatenate({parts[1], parts[0]}, axis);
  }
  return x;
}

template <bool IsOnesided>
Results frequencies(Call &n) {
  Dim length = n.size("n");
  Tensor index = iota(n.graph, IsOnesided ? length / 2 + 1 : length), wrapped = index - length;
  if (!IsOnesided) index = where(less(index, (length + 1) / 2), index, wrapped);
  return astype(index, working_type(n.result_type())) / length / n.real("d", 1);
}

/// The frames of a short-time transform, which lie along the last axis.
struct Framing {
  explicit Framing(Call &n)
      : length(n.integer("n_fft")), hop(n.integer("hop_length", length / 4)),
        norm(n.flag("normalized") ? "ortho" : "backward") {
    int64_t width = n.integer("win_length", length), before = (length - width) / 2;
    window =
        n.has("window")
            ? n.input("window")
            : broadcast_to(number_tensor(n.graph, Value::of_integer(1), DType::float32), {width});
    window = expand_dims(pad(window, {{before, length - width - before}}), 1);
  }

  int64_t length, hop;
  std::string norm;
  /// A column of the frame's length.
  Tensor window;
};

Tensor parts_of(const Tensor &x) { return stack({real(x), imag(x)}, -1); }

Tensor from_parts(const Tensor &x) {
  Tensors parts = split(x, 2, -1);
  return squeeze(complex(parts[0], parts[1]), -1);
}

Results import_stft(Call &n) {
  n.ignore({"return_complex", "pad_mode"});
  Framing framing(n);
  Tensor x = n.input();
  Shape batch = sublist(x.shape(), 0, x.rank() - 1);
  x = reshape(x, {element_count(batch), 1, x.dim(-1)});
  if (int64_t half = framing.length / 2; n.flag("center", n.overload() == "center")) {
    std::string mode = n.text("pad_mode", "reflect");
    x = pad(x, {{0, 0}, {0, 0}, {half, half}},
            mode == "replicate"  ? "edge"
            : mode == "circular" ? "wrap"
                                 : mode);
  }
  if (is_complex(framing.window.dtype())) x = with_dtype(x, DType::complex64);
  Tensor frames = im2col(x, {framing.length}, {.strides = {framing.hop}});
  frames = frames * with_dtype(framing.window, x.dtype());
  Signal signal = n.flag("onesided", !is_complex(x.dtype())) ? Signal::from_real : Signal::complex;
  Tensor spectra = transformed(frames, signal, false, {1}, {-1}, framing.norm);
  spectra = reshape(spectra, joined(batch, sublist(spectra.shape(), 1, 3)));
  return is_complex(n.result_type()) ? spectra : parts_of(spectra);
}

/// Adds the windowed frames up, and divides by the sum of the squared windows.
Results import_istft(Call &n) {
  n.ignore({"onesided"});
  if (n.flag("return_complex")) fail("return_complex must be false, got true");
  Framing framing(n);
  Tensor x = n.input();
  Shape batch = sublist(x.shape(), 0, x.rank() - 2);
  Dim count = x.dim(-1), total = (count - 1) * framing.hop + framing.length;
  x = reshape(x, {element_count(batch), x.dim(-2), count});
  auto overlapped = [&](const Tensor &frames) {
    return col2im(frames, {total}, {framing.length}, {.strides = {framing.hop}});
  };
  Tensor envelope = overlapped(broadcast_to(square(framing.window), {1, framing.length, count}));
  Tensor y = overlapped(irfft(x, framing.length, 1, framing.norm) * framing.window) / envelope;
  int64_t start = n.flag("center", true) ? framing.length / 2 : 0;
  Dim length = n.size("length", total - 2 * start);
  y = pad_ends(y, 0, {0, 0, -start}, {0, 0, start + length - total});
  return reshape(y, joined(batch, Shape{length}));
}

Results import_complex(Call &n) {
  Tensor real_part = n.input("real");
  return complex(real_part, n.input("imag"));
}

Results import_polar(Call &n) {
  Tensor magnitude = n.input("abs"), angle = n.input("angle"), real_part = magnitude * cos(angle);
  return complex(real_part, magnitude * sin(angle));
}

Results import_angle(Call &n) {
  if (Tensor z = n.input(); is_complex(z.dtype())) {
    Tensor height = imag(z);
    return arctan2(height, real(z));
  }
  Tensor x = n.operand(), angle = astype(less(x, 0), x.dtype()) * std::numbers::pi;
  return where(isnan(x), x, angle);
}

Tensor with_real_part(Call &n, const Tensor &part) {
  return is_complex(n.input().dtype()) ? complex(part, imag(n.input())) : part;
}

/// PyTorch conjugates and negates lazily, and these ops copy only to carry that out.
Results resolved_signs(Call &n) { return n.input(); }

} // namespace

std::vector<Rule> fourier_rules() {
  return {
      {"aten._conj", [](Call &n) -> Results { return conjugate(n.input()); }, Sharing::view,
       [](Call &, const Tensor &part) { return conjugate(part); }},
      {"aten._conj_physical", [](Call &n) -> Results { return conjugate(n.input()); }},
      {"aten._fft_c2c", core_transform<Signal::complex>},
      {"aten._fft_c2r", core_transform<Signal::to_real>},
      {"aten._fft_r2c", core_transform<Signal::from_real>},
      {"aten._neg_view", [](Call &n) -> Results { return -n.input(); }, Sharing::view,
       [](Call &, const Tensor &part) { return -part; }},
      {"aten.angle", import_angle},
      {"aten.complex", import_complex},
      {"aten.conj", [](Call &n) -> Results { return conjugate(n.input()); }, Sharing::view,
       [](Call &, const Tensor &part) { return conjugate(part); }},
      {"aten.conj_physical", [](Call &n) -> Results { return conjugate(n.input()); }},
      {"aten.fft_fft", transform<1, Signal::complex, false>},
      {"aten.fft_fft2", transform<2, Signal::complex, false>},
      {"aten.fft_fftfreq", frequencies<false>},
      {"aten.fft_fftn", transform<0, Signal::complex, false>},
      {"aten.fft_fftshift", shift_spectrum<false>},
      {"aten.fft_hfft", transform<1, Signal::to_real, false>},
      {"aten.fft_hfft2", transform<2, Signal::to_real, false>},
      {"aten.fft_hfftn", transform<0, Signal::to_real, false>},
      {"aten.fft_ifft", transform<1, Signal::complex, true>},
      {"aten.fft_ifft2", transform<2, Signal::complex, true>},
      {"aten.fft_ifftn", transform<0, Signal::complex, true>},
      {"aten.fft_ifftshift", shift_spectrum<true>},
      {"aten.fft_ihfft", transform<1, Signal::from_real, true>},
      {"aten.fft_ihfft2", transform<2, Signal::from_real, true>},
      {"aten.fft_ihfftn", transform<0, Signal::from_real, true>},
      {"aten.fft_irfft", transform<1, Signal::to_real, true>},
      {"aten.fft_irfft2", transform<2, Signal::to_real, true>},
      {"aten.fft_irfftn", transform<0, Signal::to_real, true>},
      {"aten.fft_rfft", transform<1, Signal::from_real, false>},
      {"aten.fft_rfft2", transform<2, Signal::from_real, false>},
      {"aten.fft_rfftfreq", frequencies<true>},
      {"aten.fft_rfftn", transform<0, Signal::from_real, false>},
      {"aten.imag", [](Call &n) -> Results { return imag(n.input()); }, Sharing::view,
       [](Call &n, const Tensor &part) { return complex(real(n.input()), part); }},
      {"aten.isreal",
       [](Call &n) -> Results { return logical_not(astype(imag(n.input()), DType::boolean)); }},
      {"aten.istft", import_istft},
      {"aten.polar", import_polar},
      {"aten.real", [](Call &n) -> Results { return real(n.input()); }, Sharing::view,
       with_real_part},
      {"aten.resolve_conj", resolved_signs},
      {"aten.resolve_neg", resolved_signs},
      {"aten.stft", import_stft},
      {"aten.view_as_complex", [](Call &n) -> Results { return from_parts(n.input()); },
       Sharing::view, [](Call &, const Tensor &part) { return parts_of(part); }},
      {"aten.view_as_real", [](Call &n) -> Results { return parts_of(n.input()); }, Sharing::view,
       [](Call &, const Tensor &part) { return from_parts(part); }},
      {"prims.fft_c2c", core_transform<Signal::complex>},
      {"prims.fft_c2r", core_transform<Signal::to_real>},
      {"prims.fft_r2c", core_transform<Signal::from_real>},
  };
}

} // namespace sartor::torch
