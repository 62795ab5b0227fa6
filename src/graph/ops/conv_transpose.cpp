// Decomposes transposed convolution. Along an axis of stride s, every s-th output uses the same
// taps. Each such phase is a plain convolution of the data, so no zeros need to be inserted.
#include "graph/spatial/convolution.h"
#include "graph/spatial/geometry.h"
#include "support/integer.h"

namespace sartor::ops {
namespace {

// Limited because each phase's convolution is a kernel to compile.
constexpr int64_t max_separate_phases = 64;

/// A transposed convolution's attributes, with the defaults filled in, and its result's sizes.
struct TransposedGeometry {
  explicit TransposedGeometry(const ConvTranspose &op) {
    Shape input = ImageShape::of(op.x, op.layout).spatial;
    Shape kernel = kernel_in(weight_shape(op.weights, op.weight_layout));
    int64_t axes = std::ssize(input);
    expect_length("the kernel", kernel, axes);
    steps = Steps::of(op).completed(kernel);
    Shape extra = op.output_padding.empty() ? Shape(axes, 0) : op.output_padding;
    expect_length("output_padding", extra, axes);
    for (int64_t i = 0; i < axes; ++i) {
      require_size(extra[i]);
      reach.push_back((kernel[i] - 1) * steps.dilations[i]);
      Dim whole = (input[i] - 1) * steps.strides[i] + reach[i] + 1 + extra[i];
      Dim same = input[i] * steps.strides[i];
      if (steps.keeps_size()) steps.share_pads(i, Dim::max(whole - same, 0));
      output.push_back(steps.keeps_size() ? same : whole - steps.pads[i] - steps.pads[axes + i]);
      require({Relation::at_most, 1, output[i], "the result's size must be {} or more, got {}"});
    }
  }

  Steps steps;
  Shape reach, output;
};

/// Puts stride - 1 zeros after each element of the spatial axes of channels-last data.
Tensor spread(const Tensor &x, const Ints &strides) {
  Shape apart{x.dim(0)};
  Shape gaps{0};
  Shape merged = x.shape();
  for (int64_t i = 0; i < std::ssize(strides); ++i) {
    apart = joined(apart, Shape{x.dim(i + 1), 1});
    gaps = joined(gaps, Shape{0, strides[i] - 1});
    merged[i + 1] = x.dim(i + 1) * strides[i];
  }
  apart.push_back(x.dim(-1));
  gaps.emplace_back(0);
  return reshape(pad_constant(reshape(x, apart), 0, Shape(gaps.size(), 0), gaps), merged);
}

/// From [in, out / groups, kernel...] to [out, in / groups, flipped kernel...].
Tensor mirrored_weights(const Tensor &weights, int64_t groups) {
  Shape kernel = kernel_in(weights.shape());
  Dim depth = weights.dim(0) / groups;
  Tensor grouped = reshape(weights, {groups, depth, weights.dim(1), element_count(kernel)});
  return reshape(flip(transpose(grouped, {0, 2, 1, 3}), -1),
                 joined(Shape{weights.dim(1) * groups, depth}, kernel));
}

/// The general method for channels-last data and "OIHW" weights: inserts zeros and multiplies them.
Tensor convolve_spread(const ConvTranspose &op, const TransposedGeometry &g) {
  Tensor sparse = spread(op.x, g.steps.strides);
  Shape before(op.x.rank(), 0);
  Shape after(op.x.rank(), 0);
  for (int64_t i = 0; i < op.x.rank() - 2; ++i) {
    before[i + 1] = g.reach[i] - g.steps.pads[i];
    after[i + 1] = g.output[i] + g.steps.pads[i] - sparse.dim(i + 1);
  }
  Tensor padded = pad_ends(sparse, 0, before, after, "constant");
  return conv(padded, mirrored_weights(op.weights, op.groups), op.bias,
              {.dilations = g.steps.dilations, .groups = op.groups, .layout = "NHWC"});
}

/// For channels-last data and "OIHW" weights. Before the pads crop it, the result at
/// step * stride + phase takes the taps phase, phase + stride and so on.
class PhasedConvolution {
public:
  static bool suits(const ConvTranspose &op, const Steps &steps) {
    int64_t phases = 1;
    for (size_t i = 0; i < steps.strides.size(); ++i) {
      if (steps.strides[i] > 1 && steps.dilations[i] > 1) return false;
      phases = std::min(phases * steps.strides[i], max_separate_phases + 1);
    }
    return to_static(op.weights.shape()) && (op.groups == 1 || phases <= max_separate_phases);
  }

  PhasedConvolution(const ConvTranspose &op, const TransposedGeometry &g)
      : op_(op), g_(g), strides_(g.steps.strides), kernel_(kernel_of(op.weights)),
        axes_(std::ssize(kernel_)), channels_(op.weights.dim(1) * op.groups) {
    for (int64_t i = 0; i < axes_; ++i) {
      // Steps that the pads crop are skipped, as far as every window still starts at or before 0.
      int64_t min_reach = std::max<int64_t>(kernel_[i] / strides_[i] - 1, 0) * dilation(i);
      first_steps_.push_back(Dim::min(g.steps.pads[i] / strides_[i], min_reach));
      steps_.push_back(ceil_divide(g.steps.pads[i] + g.output[i], strides_[i]) - first_steps_[i]);
    }
  }

  Tensor result() const {
    Ints order{0};
    Shape whole{op_.x.dim(0)};
    Shape starts{0};
    for (int64_t i = 0; i < axes_; ++i) {
      order = joined(order, Ints{1 + i, 1 + axes_ + i});
      whole.push_back(steps_[i] * strides_[i]);
      starts.push_back(g_.steps.pads[i] - first_steps_[i] * strides_[i]);
    }
    Tensor woven = transpose(phases_within({}), joined(order, Ints{1 + 2 * axes_}));
    return slice_view(reshape(woven, joined(whole, Shape{channels_})), joined(starts, Shape{0}),
                      ImageShape{whole[0], channels_, g_.output}.in_layout("NHWC"),
                      Ints(axes_ + 2, 1));
  }

private:
  /// Adjacent phases of one axis that have the same number of taps, and so share one convolution.
  struct Run {
    int64_t first, phases, taps;
  };
  using Runs = std::vector<Run>;

  int64_t dilation(int64_t axis) const { return g_.steps.dilations[axis]; }

  Runs runs_along(int64_t axis) const {
    int64_t stride = strides_[axis];
    int64_t longer = kernel_[axis] % stride;
    Runs runs;
    for (int64_t phase = 0; phase < stride; phase += runs.back().phases) {
      // With groups, merging phases would widen each group, so a depthwise convolution would no
      // longer be depthwise.
      int64_t count = op_.groups > 1 ? 1 : (phase < longer ? longer : stride) - phase;
      runs.push_back({phase, count, kernel_[axis] / stride + (phase < longer ? 1 : 0)});
    }
    return runs;
  }

  /// [batch, steps..., phases..., channels], with all phases of the axes that `outer` leaves open.
  Tensor phases_within(const Runs &outer) const {
    int64_t axis = std::ssize(outer);
    if (axis == axes_) return convolved(outer);
    std::vector<Tensor> parts;
    for (const Run &run : runs_along(axis))
      parts.push_back(phases_within(joined(outer, Runs{run})));
    return parts.size() == 1 ? parts[0] : concatenate(parts, 1 + axes_ + axis);
  }

  Tensor convolved(const Runs &runs) const {
    Shape phases, before;
    for (int64_t i = 0; i < axes_; ++i) {
      phases.emplace_back(runs[i].phases);
      before.push_back((runs[i].taps - 1) * dilation(i) - first_steps_[i]);
    }
    Shape shape = joined(Shape{op_.x.dim(0)}, steps_, phases, Shape{channels_});
    if (std::ranges::any_of(runs, [](const Run &run) { return run.taps == 0; }))
      return broadcast_to(op_.bias ? op_.bias : scalar_like(op_.x, 0), shape);
    Tensor y = build_convolution(
        {op_.x, weights_of(runs), op_.groups, Ints(axes_, 1), g_.steps.dilations, before, steps_});
    if (op_.bias)
      y = y + reshape(broadcast_to(op_.bias, joined(phases, Shape{channels_})), {y.dim(-1)});
    return reshape(y, shape);
  }

  /// [phases... * out, in / groups, mirrored taps...].
  Tensor weights_of(const Runs &runs) const {
    Dim depth = op_.weights.dim(0) / op_.groups;
    Shape split{op_.groups, depth, op_.weights.dim(1)};
    Shape shape{channels_, depth};
    Ints phase_axes, tap_axes;
    Tensor picked = op_.weights;
    for (int64_t i = 0; i < axes_; ++i) {
      const Run &run = runs[i];
      Ints taps;
      for (int64_t phase = run.first; phase < run.first + run.phases; ++phase)
        for (int64_t tap = run.taps; tap-- > 0;) taps.push_back(phase + tap * strides_[i]);
      // A slice is a view, so the back end can pack non-constant weights (as in training) without a
      // copy.
      picked = run.phases == 1
                   ? slice(picked, {taps[0]}, {-unbounded_size}, {2 + i}, {-strides_[i]})
                   : take(picked, Array::from(taps), 2 + i);
      phase_axes.push_back(std::ssize(split));
      tap_axes.push_back(std::ssize(split) + 1);
      split = joined(split, Shape{run.phases, run.taps});
      shape[0] = shape[0] * run.phases;
      shape.emplace_back(run.taps);
    }
    return reshape(transpose(reshape(picked, split), joined(phase_axes, Ints{0, 2, 1}, tap_axes)),
                   shape);
  }

  const ConvTranspose &op_;
  const TransposedGeometry &g_;
  Ints strides_, kernel_;
  int64_t axes_;
  Dim channels_;
  Shape first_steps_, steps_;
};

} // namespace

TensorType ConvTranspose::infer() const {
  TransposedGeometry g(*this);
  Shape filters = weight_shape(weights, weight_layout);
  if (groups < 1) fail("groups must be 1 or more, got ", groups);
  require_equal(filters[0], filters[0] / groups * groups,
                message("the input channels ({}) must be a multiple of the groups (", groups,
                        "), such as {}"));
  require_equal(ImageShape::of(x, layout).channels, filters[0],
                "input channels ({}) must equal weight channels ({})");
  expect_bias(bias, filters[1] * groups);
  return {x.dtype(), ImageShape{x.dim(0), filters[1] * groups, g.output}.in_layout(layout)};
}

Tensor ConvTranspose::decompose() const {
  TransposedGeometry g(*this);
  ConvTranspose op = *this;
  op.x = to_channels_last(x, layout);
  op.weights = as_oihw(weights, weight_layout);
  bool is_phased = PhasedConvolution::suits(op, g.steps);
  return from_channels_last(is_phased ? PhasedConvolution(op, g).result() : convolve_spread(op, g),
                            layout);
}

} // namespace sartor::ops
