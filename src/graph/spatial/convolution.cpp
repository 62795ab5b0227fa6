#include "graph/spatial/convolution.h"

#include "graph/spatial/geometry.h"

namespace sartor {
namespace {

constexpr int64_t max_narrow_channels = 12;
constexpr int64_t min_narrow_depth = 16;
// Limited because each tap costs a separate load and addition.
constexpr int64_t max_summed_taps = 32;

/// Whether the result has too few channels to fill a vector, so that treating the taps as extra
/// output channels helps.
bool is_narrow(const ops::Convolve &op) {
  Ints ones(op.strides.size(), 1);
  int64_t channels = op.weights.dim(0).value();
  int64_t depth = op.weights.dim(1).value();
  int64_t taps = element_count(kernel_of(op.weights));
  return op.groups == 1 && op.strides == ones && op.dilations == ones && channels > 0 &&
         channels <= max_narrow_channels && depth >= min_narrow_depth && taps > 1 &&
         taps <= max_summed_taps && taps * channels <= 2 * depth;
}

/// Multiplies each pixel by the weights of all taps at once, and then adds the shifted products.
Tensor sum_of_taps(const ops::Convolve &op) {
  Ints kernel = kernel_of(op.weights);
  int64_t axes = std::ssize(kernel);
  const Dim &channels = op.weights.dim(0);
  Tensor weights =
      reshape(transpose(op.weights, joined(axis_range(2, axes + 2), Ints{0, 1})),
              joined(Shape{channels * element_count(kernel), op.weights.dim(1)}, Shape(axes, 1)));
  Shape reached = op.output;
  for (int64_t i = 0; i < axes; ++i) reached[i] = reached[i] + kernel[i] - 1;
  Tensor products = convolve(op.x, weights, 1, op.strides, op.dilations, op.before, reached);

  Shape shape = ImageShape{op.x.dim(0), channels, op.output}.in_layout("NHWC");
  Tensor total;
  for_each_index(kernel, [&](const Ints &tap) {
    Dim first_channel = channels * dot(tap, row_major_strides(kernel));
    Tensor term = slice_view(products, joined(Shape{0}, to_shape(tap), Shape{first_channel}), shape,
                             Ints(axes + 2, 1));
    total = total ? total + term : term;
  });
  return total;
}

} // namespace

Tensor build_convolution(const ops::Convolve &op) {
  if (is_narrow(op)) return sum_of_taps(op);
  return convolve(op.x, op.weights, op.groups, op.strides, op.dilations, op.before, op.output);
}

} // namespace sartor
