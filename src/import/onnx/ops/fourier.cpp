#include "import/onnx/rules.h"

#include <numbers>

namespace sartor::onnx {
namespace {

/// An input that holds one size, which the run checks against `lowest`.
Dim size_input(Node &n, size_t index, std::string_view name, int64_t lowest) {
  Shape sizes = n.sizes(index);
  expect_length(name, sizes, 1);
  n.require({Relation::at_most, lowest, sizes[0], message(name, " must be {} or more, got {}")});
  return sizes[0];
}

Tensor real_input(Node &n, size_t index) {
  return astype(reshape(n.input(index), {}), DType::float64);
}
Tensor real_range(Node &n, const Dim &count) {
  return astype(iota(n.graph, count), DType::float64);
}

Tensor as_output_type(Node &n, const Tensor &x) {
  return astype(x, element_type(n.integer("output_datatype", 1)));
}

Results transform_along(Node &n, int64_t axis) {
  Tensor x = n.input(0);
  bool inverse = n.flag("inverse");
  bool onesided = n.flag("onesided");
  Dim length = inverse && onesided ? (x.dim(axis) - 1) * 2 : x.dim(axis);
  if (n.optional_input(1)) length = size_input(n, 1, "dft_length", 1);
  return dft(x, length, axis, inverse, onesided);
}

Results transform(Node &n) {
  Ints axis = n.optional_input(2) ? n.integers(2) : Ints{-2};
  expect_length("axis", axis, 1);
  return transform_along(n, axis[0]);
}

Results short_time_transform(Node &n) {
  Tensor signal = n.input(0);
  if (signal.rank() == 2) signal = expand_dims(signal, 2); // PyTorch exports a real signal so.
  if (signal.rank() != 3) fail("signal must have rank 3, got ", signal.type());
  Dim step = size_input(n, 1, "frame_step", 1);
  Tensor window = n.optional_input(2);
  if (window && window.rank() != 1) fail("window must have rank 1, got ", window.type());
  Dim length = window ? window.dim(0) : signal.dim(1);
  if (n.optional_input(3)) length = size_input(n, 3, "frame_length", 1);
  if (window)
    n.require({Relation::equal, window.dim(0), length, "the window ({}) must equal a frame ({})"});
  n.require({Relation::at_most, length, signal.dim(1), "a frame ({}) must fit the signal ({})"});

  Dim count = Dim::max((signal.dim(1) - length) / step + 1, 0);
  Tensor starts = expand_dims(iota(n.graph, count) * step, 1);
  Tensor frames = take(signal, starts + iota(n.graph, length), 1);
  if (window) frames = frames * reshape(window, {length, 1});
  return dft(frames, length, 2, false, n.flag("onesided", true));
}

/// The sum of `weights[k] * cos(k * angle)`, where the angle makes one turn over the window.
Results cosine_window(Node &n, const std::vector<double> &weights) {
  Dim size = size_input(n, 0, "size", 0);
  Dim period = n.flag("periodic", true) ? size : size - 1;
  Tensor angle = real_range(n, size) * (2 * std::numbers::pi) / period;
  Tensor sum = scalar_like(angle, weights[0]);
  for (size_t k = 1; k < weights.size(); ++k) sum = sum + cos(angle * k) * weights[k];
  return as_output_type(n, sum);
}

/// Triangles over the bins of a spectrum, whose corners are evenly spaced in mels.
Results mel_weights(Node &n) {
  Dim bands = size_input(n, 0, "num_mel_bins", 0);
  Dim length = size_input(n, 1, "dft_length", 1);
  Tensor rate = real_input(n, 2);
  constexpr double corner_hertz = 700;
  Tensor lowest = log1p(real_input(n, 3) / corner_hertz);
  Tensor spacing = (log1p(real_input(n, 4) / corner_hertz) - lowest) / (bands + 2);
  auto corner = [&](int64_t side) {
    Tensor hertz = expm1((real_range(n, bands) + side) * spacing + lowest) * corner_hertz;
    return floor(hertz * (length + 1) / rate);
  };
  Tensor left = corner(0);
  Tensor peak = corner(1);
  Tensor right = corner(2);
  Tensor bin = expand_dims(real_range(n, length / 2 + 1), 1);
  Tensor foot = where(less(bin, peak), left, right);
  Tensor reach = peak - foot; // Where it is 0, the slope is that of one bin.
  Tensor distance = abs(bin - peak);
  return as_output_type(n, relu(1 - distance / maximum(abs(reach), 1)));
}

} // namespace

std::vector<Rule> fourier_rules() {
  return {
      {"BlackmanWindow", 17, [](Node &n) { return cosine_window(n, {0.42, -0.5, 0.08}); }},
      {"DFT", 17, [](Node &n) { return transform_along(n, n.integer("axis", 1)); }},
      {"DFT", 20, transform},
      {"HammingWindow", 17, [](Node &n) { return cosine_window(n, {25.0 / 46, -21.0 / 46}); }},
      {"HammingWindow", 29,
       [](Node &n) { return cosine_window(n, {n.real("alpha", 0.54F), -n.real("beta", 0.46F)}); }},
      {"HannWindow", 17, [](Node &n) { return cosine_window(n, {0.5, -0.5}); }},
      {"MelWeightMatrix", 17, mel_weights},
      {"STFT", 17, short_time_transform},
  };
}

} // namespace sartor::onnx
