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
  if (bias && bias.rank() != 1) fail("the bias must have rank 1, got ", bias.type());
  if (bias)
    require_equal(bias.dim(0), weights.dim(0),
                  "the bias's length ({}) must equal the output channels ({})");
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

} // namespace sartor::ops
