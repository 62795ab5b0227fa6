#include "graph/rules.h"

#include "base/integer.h"

namespace sartor {

Ints channels_last_order(int64_t rank) { return joined(Ints{0}, axis_range(2, rank), Ints{1}); }

Ints kernel_of(const Tensor &weights) {
  std::optional<Ints> shape = to_static(weights.shape());
  if (!shape || weights.rank() < 3)
    fail("the weights must have a fixed shape of rank 3 or more, got ", weights.type());
  return sublist(*shape, 2, weights.rank());
}

} // namespace sartor

namespace sartor::ops {
namespace {

void expect_steps(const Tensor &x, const Ints &kernel, const Ints &strides, const Ints &dilations) {
  if (kernel.empty() || x.rank() != std::ssize(kernel) + 2)
    fail("the data for a kernel of ", kernel, " must have rank ",
         std::max<size_t>(kernel.size(), 1) + 2, ", got ", x.type());
  for (auto [name, values] :
       {std::pair{"the kernel", &kernel}, {"strides", &strides}, {"dilations", &dilations}}) {
    expect_length(name, *values, std::ssize(kernel));
    if (std::ranges::min(*values) < 1 || std::ranges::max(*values) > INT32_MAX)
      fail(name, " must be from 1 to ", INT32_MAX, ", got ", *values);
  }
}

/// A public op's attributes, with the defaults filled in and the result's size worked out.
struct Geometry {
  Ints strides, dilations;
  Shape before, after, output;

  template <typename Op>
  Geometry(const Op &op, const Ints &kernel, bool ceil_mode)
      : strides(op.strides.empty() ? Ints(kernel.size(), 1) : op.strides),
        dilations(op.dilations.empty() ? Ints(kernel.size(), 1) : op.dilations) {
    expect_steps(op.x, kernel, strides, dilations);
    int64_t axes = std::ssize(kernel);
    Shape pads = op.pads.empty() ? Shape(2 * axes, 0) : op.pads;
    expect_length("pads", pads, 2 * axes);
    for (const Dim &pad : pads)
      require({Relation::at_most, 0, pad, "pads must be {} or more, got {}"});
    before = sublist(pads, 0, axes);
    after = sublist(pads, axes, 2 * axes);
    for (int64_t i = 0; i < axes; ++i) {
      Dim start_limit = before[i] + op.x.dim(i + 2);
      Dim padded = start_limit + after[i] + (ceil_mode ? strides[i] - 1 : 0);
      int64_t span = (kernel[i] - 1) * dilations[i] + 1;
      require({Relation::at_most, span, padded, "the window ({}) must fit the padded input ({})"});
      Dim count = (padded - span) / strides[i] + 1;
      // Rounding up must not add a window that starts in the padding after the data.
      output.push_back(ceil_mode ? Dim::min(count, ceil_divide(start_limit, strides[i])) : count);
    }
  }

  TensorType result_type(const Tensor &x, const Dim &channels) const {
    return {x.dtype(), joined(Shape{x.dim(0), channels}, output)};
  }
};

void expect_channels(const Dim &channels, const Tensor &weights, int64_t groups) {
  if (groups < 1 || weights.dim(0) % groups != 0)
    fail("groups must divide the output channels (", weights.dim(0), "), got ", groups);
  require_equal(channels, weights.dim(1) * groups,
                "input channels ({}) must equal weight channels times groups ({})");
}

template <typename Op>
TensorType channels_last_type(const Op &op, const Ints &kernel, const Dim &channels) {
  expect_steps(op.x, kernel, op.strides, op.dilations);
  expect_length("before", op.before, std::ssize(kernel));
  expect_length("output", op.output, std::ssize(kernel));
  return {op.x.dtype(), joined(Shape{op.x.dim(0)}, op.output, Shape{channels})};
}

void expect_bias(const Tensor &bias, const Dim &channels) {
  if (!bias) return;
  if (bias.rank() != 1) fail("the bias must have rank 1, got ", bias.type());
  require_equal(bias.dim(0), channels,
                "the bias's length ({}) must equal the output channels ({})");
}

/// The same op with every default filled in.
ConvTranspose completed(ConvTranspose op) {
  Ints kernel = kernel_of(op.weights);
  int64_t axes = std::ssize(kernel);
  if (op.strides.empty()) op.strides.assign(axes, 1);
  if (op.dilations.empty()) op.dilations.assign(axes, 1);
  if (op.pads.empty()) op.pads.assign(2 * axes, 0);
  if (op.output_padding.empty()) op.output_padding.assign(axes, 0);
  expect_steps(op.x, kernel, op.strides, op.dilations);
  expect_length("pads", op.pads, 2 * axes);
  expect_length("output_padding", op.output_padding, axes);
  return op;
}

/// Puts stride - 1 zeros after each element of the spatial axes.
Tensor spread(const Tensor &x, const Ints &strides) {
  Shape apart = sublist(x.shape(), 0, 2);
  Shape gaps(2, 0);
  Shape merged = apart;
  for (int64_t i = 0; i < std::ssize(strides); ++i) {
    apart = joined(apart, Shape{x.dim(i + 2), 1});
    gaps = joined(gaps, Shape{0, strides[i] - 1});
    merged.push_back(x.dim(i + 2) * strides[i]);
  }
  return reshape(pad_constant(reshape(x, apart), 0, Shape(gaps.size(), 0), gaps), merged);
}

/// From [in, out / groups, kernel...] to [out, in / groups, flipped kernel...].
Tensor mirrored_weights(const Tensor &weights, int64_t groups) {
  Shape kernel = sublist(weights.shape(), 2, weights.rank());
  Dim depth = weights.dim(0) / groups;
  Tensor grouped = reshape(weights, {groups, depth, weights.dim(1), element_count(kernel)});
  return reshape(flip(transpose(grouped, {0, 2, 1, 3}), -1),
                 joined(Shape{weights.dim(1) * groups, depth}, kernel));
}

Tensor to_channels_last(const Tensor &x) { return transpose(x, channels_last_order(x.rank())); }

Tensor to_channels_first(const Tensor &x) {
  return transpose(x, inverse_permutation(channels_last_order(x.rank())));
}

} // namespace

TensorType Convolve::infer() const {
  Ints kernel = kernel_of(weights);
  expect_channels(x.dim(-1), weights, groups);
  return channels_last_type(*this, kernel, weights.dim(0));
}

TensorType Pool::infer() const {
  expect_choice("kind", kind, {"sum", "max"});
  return channels_last_type(*this, kernel, x.dim(-1));
}

TensorType Conv::infer() const {
  Geometry geometry(*this, kernel_of(weights), false);
  expect_channels(x.dim(1), weights, groups);
  expect_bias(bias, weights.dim(0));
  return geometry.result_type(x, weights.dim(0));
}

Tensor Conv::decompose() const {
  Geometry g(*this, kernel_of(weights), false);
  Tensor y =
      convolve(to_channels_last(x), weights, groups, g.strides, g.dilations, g.before, g.output);
  return to_channels_first(bias ? y + bias : y);
}

TensorType MaxPool::infer() const {
  Geometry geometry(*this, kernel, ceil_mode);
  return geometry.result_type(x, x.dim(1));
}

Tensor MaxPool::decompose() const {
  Geometry g(*this, kernel, ceil_mode);
  return to_channels_first(
      pool(to_channels_last(x), "max", kernel, g.strides, g.dilations, g.before, g.output));
}

TensorType AveragePool::infer() const {
  Geometry geometry(*this, kernel, ceil_mode);
  return geometry.result_type(x, x.dim(1));
}

Tensor AveragePool::decompose() const {
  Geometry g(*this, kernel, ceil_mode);
  Tensor total =
      pool(to_channels_last(x), "sum", kernel, g.strides, g.dilations, g.before, g.output);
  Shape no_pads(kernel.size(), 0);
  if (!ceil_mode && (count_include_pad || (g.before == no_pads && g.after == no_pads)))
    return to_channels_first(total / element_count(kernel));

  // Windows at the edges hold fewer elements: pooling ones counts them.
  Shape counted(x.rank(), 1);
  for (int64_t i = 0; i < std::ssize(kernel); ++i)
    counted[i + 1] = x.dim(i + 2) + (count_include_pad ? g.before[i] + g.after[i] : 0);
  Tensor ones = broadcast_to(scalar_like(x, 1), counted);
  return to_channels_first(total / pool(ones, "sum", kernel, g.strides, g.dilations,
                                        count_include_pad ? no_pads : g.before, g.output));
}

TensorType ConvTranspose::infer() const {
  ConvTranspose op = completed(*this);
  if (groups < 1 || weights.dim(0) % groups != 0)
    fail("groups must divide the input channels (", weights.dim(0), "), got ", groups);
  require_equal(x.dim(1), weights.dim(0), "input channels ({}) must equal weight channels ({})");
  Shape shape{x.dim(0), weights.dim(1) * groups};
  expect_bias(bias, shape[1]);
  int64_t axes = x.rank() - 2;
  for (int64_t i = 0; i < axes; ++i) {
    require_size(op.pads[i]);
    require_size(op.pads[axes + i]);
    require_size(op.output_padding[i]);
    shape.push_back((x.dim(i + 2) - 1) * op.strides[i] +
                    (weights.dim(i + 2) - 1) * op.dilations[i] + 1 + op.output_padding[i] -
                    op.pads[i] - op.pads[axes + i]);
    require({Relation::at_most, 1, shape.back(), "the result's size must be {} or more, got {}"});
  }
  return {x.dtype(), shape};
}

Tensor ConvTranspose::decompose() const {
  ConvTranspose op = completed(*this);
  Shape result = infer().shape;
  Tensor sparse = spread(x, op.strides);
  Shape before(2, 0);
  Shape after(2, 0);
  for (int64_t i = 2; i < x.rank(); ++i) {
    Dim reach = (weights.dim(i) - 1) * op.dilations[i - 2];
    before.push_back(reach - op.pads[i - 2]);
    after.push_back(result[i] + reach - before[i] - sparse.dim(i));
  }
  Tensor padded = pad_ends(sparse, 0, before, after, "constant");
  return conv(padded, mirrored_weights(weights, groups), bias,
              {.dilations = op.dilations, .groups = groups});
}

} // namespace sartor::ops
