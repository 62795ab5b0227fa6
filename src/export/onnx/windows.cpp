// Convolution, pooling and resizing.
#include "export/onnx/rules.h"

#include "graph/spatial/geometry.h"
#include "support/dtype/element.h"

namespace sartor::onnx_out {
namespace {

using namespace ops;

/// Runtimes have kernels for up to three spatial axes.
bool is_common_image(const Tensor &x) { return is_common_float(x) && x.rank() <= 5; }

Value transposed(Emitter &e, const Value &x, const Ints &order) {
  return std::ranges::is_sorted(order) ? x : e.op("Transpose", {x}, {{"perm", order}});
}

/// Runs `apply` on the image with its channels first.
template <typename Op>
Value channels_first(Emitter &e, const Op &op, const std::function<Value(const Value &)> &apply) {
  Ints order = op.layout == "NHWC" ? channels_last_order(op.x.rank()) : axis_range(0, op.x.rank());
  return transposed(e, apply(transposed(e, e(op.x), inverse_permutation(order))), order);
}

template <typename Op>
Value weights_of(Emitter &e, const Op &op) {
  return transposed(e, e(op.weights), weight_order(op.weights.rank(), op.weight_layout));
}

Value convolved(Emitter &e, const Conv &op, const Node &) {
  WindowGeometry g(ImageShape::of(op.x, op.layout).spatial,
                   kernel_in(weight_shape(op.weights, op.weight_layout)), Steps::of(op));
  Attributes attributes{{"strides", g.strides}, {"dilations", g.dilations}, {"group", op.groups}};
  if (std::optional<Ints> kernel = to_static(g.kernel))
    attributes.emplace_back("kernel_shape", *kernel);
  return channels_first(e, op, [&](Value x) {
    if (std::optional<Ints> pads = to_static(joined(g.before, g.after)))
      attributes.emplace_back("pads", *pads);
    else
      x = e.op("Pad", {x, e.sizes(joined(Shape(2, 0), g.before, Shape(2, 0), g.after))});
    return e.op("Conv", {x, weights_of(e, op), e(op.bias)}, attributes);
  });
}

Steps steps_of(const ConvTranspose &op) {
  return Steps::of(op).completed(kernel_in(weight_shape(op.weights, op.weight_layout)));
}

bool is_plain_transpose(const ConvTranspose &op) {
  Steps steps = steps_of(op);
  if (!is_common_image(op.x) || steps.keeps_size() ||
      !to_static(joined(steps.pads, op.output_padding)))
    return false;
  for (size_t i = 0; i < op.output_padding.size(); ++i)
    if (op.output_padding[i].value() >= steps.strides[i]) return false;
  return true;
}

Value transpose_convolved(Emitter &e, const ConvTranspose &op, const Node &) {
  Steps steps = steps_of(op);
  Attributes attributes{{"strides", steps.strides},
                        {"dilations", steps.dilations},
                        {"group", op.groups},
                        {"pads", evaluate(steps.pads, {})}};
  if (!op.output_padding.empty())
    attributes.emplace_back("output_padding", evaluate(op.output_padding, {}));
  return channels_first(e, op, [&](const Value &x) {
    return e.op("ConvTranspose", {x, weights_of(e, op), e(op.bias)}, attributes);
  });
}

template <typename Op>
WindowGeometry pool_geometry(const Op &op) {
  WindowGeometry g(ImageShape::of(op.x, op.layout).spatial, to_shape(op.kernel), Steps::of(op),
                   op.ceil_mode);
  // Runtimes disagree on `ceil_mode`, but agree on the equivalent explicit padding.
  if (op.ceil_mode) g.after = g.reached_after();
  return g;
}

template <typename Op>
bool is_plain_pool(const Op &op) {
  WindowGeometry g = pool_geometry(op);
  if (!is_common_image(op.x) || !to_static(joined(g.before, g.after))) return false;
  for (int64_t i = 0; i < g.axes(); ++i) {
    int64_t most = std::max(g.before[i].value(), g.after[i].value());
    // Otherwise a window may hold nothing but padding.
    if (most >= op.kernel[i] || (most > 0 && g.dilations[i] > 1)) return false;
  }
  return true;
}

template <typename Op>
Value pooled(Emitter &e, const Op &op, const char *type, const Attributes &more) {
  WindowGeometry g = pool_geometry(op);
  Attributes attributes{{"kernel_shape", op.kernel},
                        {"strides", g.strides},
                        {"dilations", g.dilations},
                        {"pads", evaluate(joined(g.before, g.after), {})}};
  return channels_first(e, op,
                        [&](const Value &x) { return e.op(type, {x}, joined(attributes, more)); });
}

/// The channels-last data of a primitive, padded or cropped to just what its windows cover.
template <typename Op>
Tensor covered(const Op &op, const Ints &kernel, const Tensor &fill) {
  Shape before(op.x.rank(), 0);
  Shape after = before;
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    Dim span = (op.output[i] - 1) * op.strides[i] + (kernel[i] - 1) * op.dilations[i] + 1;
    before[i + 1] = op.before[i];
    after[i + 1] = Dim::max(span, 0) - op.before[i] - op.x.dim(i + 1);
  }
  return pad_ends(op.x, fill, before, after);
}

Tensor convolution_without_padding(const Convolve &op) {
  Ints kernel = kernel_of(op.weights);
  Tensor x = covered(op, kernel, scalar_like(op.x, 0));
  Shape shape = op.infer().shape;
  if (is_common_image(x))
    return reshape(conv(x, op.weights, {},
                        {.strides = op.strides,
                         .dilations = op.dilations,
                         .groups = op.groups,
                         .layout = "NHWC"}),
                   shape);
  WindowGeometry g(ImageShape::of(x, "NHWC").spatial, to_shape(kernel),
                   {op.strides, {}, op.dilations, "valid"});
  return reshape(convolve_patches(patches_of(x, g), op.weights, op.groups, g.output), shape);
}

Tensor pool_by_slices(const Pool &op) {
  bool sums = op.kind == ReduceKind::sum;
  double fill = sums ? 0 : is_float(op.x.dtype()) ? -HUGE_VAL : value_range(op.x.dtype()).lowest;
  Tensor x = covered(op, op.kernel, scalar_like(op.x, fill));
  for (int64_t i = 0; i < std::ssize(op.kernel); ++i) {
    Shape starts(x.rank(), 0);
    Shape shape = x.shape();
    Ints steps(x.rank(), 1);
    shape[i + 1] = op.output[i];
    steps[i + 1] = op.strides[i];
    Tensor total;
    for (int64_t tap = 0; tap < op.kernel[i]; ++tap) {
      starts[i + 1] = tap * op.dilations[i];
      Tensor term = slice_view(x, starts, shape, steps);
      total = !total ? term : sums ? total + term : maximum(total, term);
    }
    x = total;
  }
  return x;
}

/// Whether the resize is linear or by integer factors, so that no runtime's rounding of coordinates
/// can select a different pixel.
bool is_plain_resize(const Resample &op) {
  bool is_spatial =
      op.x.rank() == 4 && op.sizes.size() == 2 && (op.axes.empty() || op.axes == Ints{2, 3});
  if (!is_spatial || op.x.dtype() != DType::float32 || op.scales || op.region || op.antialias ||
      op.exclude_outside ||
      !contains(std::array{"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"},
                op.coordinates))
    return false;
  auto is_multiple = [&](int64_t i) { return op.sizes[i] % op.x.dim(i + 2) == 0; };
  return op.mode == "linear" || (op.mode == "nearest" && op.coordinates == "asymmetric" &&
                                 op.rounding == "floor" && is_multiple(0) && is_multiple(1));
}

Value resized(Emitter &e, const Resample &op, const Node &node) {
  return e.op("Resize", {e(op.x), {}, {}, e.sizes(node.result().shape())},
              {{"mode", op.mode},
               {"coordinate_transformation_mode", op.coordinates},
               {"nearest_mode", "floor"}});
}

Tensor gathered_windows(const SlidingWindows &op) {
  return reshape(gathered_patches(op.x, WindowGeometry::of(op, op.kernel)), op.infer().shape);
}

} // namespace

std::vector<Rule> window_rules() {
  return {
      rule<Conv>([](const Conv &op) { return is_common_image(op.x); }, convolved),
      rule<ConvTranspose>(is_plain_transpose, transpose_convolved),
      rule<MaxPool>(is_plain_pool<MaxPool>, [](Emitter &e, const MaxPool &op,
                                               auto &) { return pooled(e, op, "MaxPool", {}); }),
      rule<AveragePool>(
          [](const AveragePool &op) {
            return is_plain_pool(op) && !(op.ceil_mode && op.count_include_pad);
          },
          [](Emitter &e, const AveragePool &op, auto &) {
            return pooled(e, op, "AveragePool", {{"count_include_pad", op.count_include_pad}});
          }),
      lowering<Convolve>(convolution_without_padding),
      lowering<Pool>(pool_by_slices),
      lowering<SlidingWindows>(gathered_windows),
      rule<Resample>(is_plain_resize, resized),
  };
}

} // namespace sartor::onnx_out
