// Poolings and resizing.
#include "npu/lower/rules/windows.h"

#include "npu/lower/expansions.h"

#include <numeric>

namespace sartor::tosa {

std::optional<FittedWindows> FittedWindows::of(const WindowGeometry &g, int64_t max_axes) {
  if (g.axes() > max_axes) return std::nullopt;
  Ints one(g.axes() == 1 ? 1 : 0, 1), zero(one.size(), 0);
  FittedWindows fit{{joined(one, evaluate(g.kernel, {})), joined(one, g.strides),
                     joined(zero, zero), joined(one, g.dilations)},
                    joined(one, evaluate(g.input, {})),
                    zero,
                    one,
                    joined(one, evaluate(g.output, {}))};
  for (int64_t i = 0; i < g.axes(); ++i) {
    int64_t first = -g.before[i].value(), length = g.input[i].value();
    int64_t end = first + ((g.output[i] - 1) * g.strides[i] + g.span(i)).value();
    fit.starts.push_back(std::max<int64_t>(first, 0));
    fit.sizes.push_back(std::min(end, length) - fit.starts.back());
    if (fit.sizes.back() <= 0) return std::nullopt;
    fit.attributes.pad = joined(
        fit.attributes.pad, Ints{fit.starts.back() - first, std::max<int64_t>(end - length, 0)});
  }
  return fit;
}

ValueId FittedWindows::cropped(Emitter &e, const Tensor &x) const {
  Ints batch{x.dim(0).value()}, channels{x.dim(-1).value()};
  return e.sliced(e.of(x, joined(batch, input, channels)), joined(Ints{0}, starts, Ints{0}),
                  joined(batch, sizes, channels));
}

namespace {

std::optional<FittedWindows> pooling_windows(const WindowGeometry &g) {
  std::optional<FittedWindows> fit = FittedWindows::of(g, 2);
  return fit && fit->attributes.dilation == Ints{1, 1} ? fit : std::nullopt;
}

bool has_short_pads(const Attributes &a) {
  return std::max(a.pad[0], a.pad[1]) < a.kernel[0] && std::max(a.pad[2], a.pad[3]) < a.kernel[1];
}

ValueId pooled(Emitter &e, Code code, ValueId x, const FittedWindows &fit) {
  ValueIds inputs{x};
  if (code == Code::avg_pool2d) inputs.resize(3, e.like(x, 0));
  return e.add(code, inputs, e.dtype(x), fit.result_shape(e.shape(x)[0], e.shape(x)[3]),
               fit.attributes);
}

Emitted pooling(Emitter &e, const Node &node) {
  auto op = ops::Pool::read(node.args());
  std::optional<FittedWindows> fit = pooling_windows(WindowGeometry::of(op, op.kernel));
  DType dtype = op.x.dtype();
  bool sums = op.kind == ReduceKind::sum;
  if (!fit || !(is_float(dtype) || (!sums && (dtype == DType::int8 || dtype == DType::int16))))
    return e.expanded_one(node, [&] { return expand_pool(op); });
  ValueId x = fit->cropped(e, op.x);
  if (sums || !has_short_pads(fit->attributes)) {
    x = e.padded(x, joined(Ints{0, 0}, fit->attributes.pad, Ints{0, 0}),
                 e.module.add_constant(identity_of(op.kind, dtype)));
    fit->attributes.pad.assign(4, 0);
  }
  if (!sums) return pooled(e, Code::max_pool2d, x, *fit);
  ValueId mean = pooled(e, Code::avg_pool2d, x, *fit);
  return e.binary(Code::mul, mean, e.like(x, static_cast<double>(element_count(op.kernel))));
}

Emitted averaging(Emitter &e, const Node &node) {
  auto op = ops::AveragePool::read(node.args());
  WindowGeometry g(ImageShape::of(op.x, op.layout).spatial, to_shape(op.kernel), Steps::of(op),
                   op.ceil_mode);
  std::optional<FittedWindows> fit = pooling_windows(g);
  Shape none(op.kernel.size(), 0);
  if (!fit || op.layout != "NHWC" || !has_short_pads(fit->attributes) ||
      (op.count_include_pad && (g.before != none || g.after != none)))
    return e.decomposed(node);
  return pooled(e, Code::avg_pool2d, fit->cropped(e, op.x), *fit);
}

/// Result i reads at (i * step + offset) / unit.
struct Sampling {
  int64_t unit, step, offset;
};

std::optional<Sampling> linear_sampling(const std::string &coordinates, int64_t from, int64_t to) {
  if (coordinates == "asymmetric") return Sampling{to, from, 0};
  if (coordinates == "align_corners" && to > 1 && from > 1) return Sampling{to - 1, from - 1, 0};
  if (coordinates.starts_with("half_pixel") || (coordinates == "pytorch_half_pixel" && to > 1))
    return Sampling{2 * to, 2 * from, from - to};
  return std::nullopt;
}

/// A nearest-neighbour resize uses RESIZE if it only repeats pixels, and otherwise GATHER.
std::optional<Sampling> repeating_sampling(const Node &node, size_t number, int64_t from,
                                           Constants &constants) {
  auto op = ops::Resample::read(node.args());
  int64_t to = op.sizes[number].value(), factor = to / from;
  std::optional<Array> picks;
  auto build = [&] {
    Tensor scale = op.scales ? slice(op.scales, {number}, {number + 1}) : Tensor();
    return std::vector{resample(iota(node.graph(), from), scale, {},
                                {{to}, {}, op.mode, op.coordinates, op.rounding})};
  };
  with_scratch_block(node, build,
                     [&](const Block &block) { picks = constants.of(block.results()[0]); });
  if (!picks || factor * from != to) return std::nullopt;
  for (int64_t i = 0; i < to; ++i)
    if (get_element<int64_t>(*picks, i) != i / factor) return std::nullopt;
  return Sampling{2 * factor, 2, 1 - factor};
}

Emitted resizing(Emitter &e, const Node &node) {
  auto op = ops::Resample::read(node.args());
  std::optional<ResizePlan> plan =
      op.axes == Ints{1, 2} ? plan_resize(node, e.facts.constants) : std::nullopt;
  if (!plan) return e.decomposed(node);
  ValueIds inputs{e.whole(op.x), e.module.add_shape(plan->scale), e.module.add_shape(plan->offset),
                  e.module.add_shape(plan->border)};
  return e.add(Code::resize, inputs, e.dtype(inputs[0]), sizes_of(node.result()),
               {.mode = op.mode == "nearest" ? ResizeMode::nearest : ResizeMode::bilinear});
}

} // namespace

std::optional<ResizePlan> plan_resize(const Node &node, Constants &constants) {
  constexpr int64_t size_bound = 16384, max_unit = 2048, reach = 16;
  auto op = ops::Resample::read(node.args());
  bool is_nearest = op.mode == "nearest";
  std::optional<Array> scales = op.scales ? constants.of(op.scales) : std::nullopt;
  if (op.x.rank() != 4 || op.sizes.size() != 2 || op.region || (op.scales && !scales) ||
      !has_fixed_shape(op.x) || !to_static(op.sizes) ||
      !(is_float(op.x.dtype())
            ? !is_storage(op.x.dtype())
            : is_nearest && dtype_bits(op.x.dtype()) == 8 && is_integer(op.x.dtype())) ||
      (!is_nearest && (op.mode != "linear" || op.antialias || op.exclude_outside)))
    return std::nullopt;
  ResizePlan plan;
  for (size_t i = 0; i < 2; ++i) {
    int64_t from = op.x.dim(op.axes.empty() ? 2 + static_cast<int64_t>(i) : op.axes[i]).value(),
            to = op.sizes[i].value();
    if (std::min(from, to) < 1 || std::max(from, to) >= size_bound) return std::nullopt;
    if (!is_nearest && scales &&
        get_element<double>(*scales, i) * static_cast<double>(from) != static_cast<double>(to))
      return std::nullopt;
    std::optional<Sampling> s = is_nearest ? repeating_sampling(node, i, from, constants)
                                           : linear_sampling(op.coordinates, from, to);
    if (!s) return std::nullopt;
    int64_t common = is_nearest ? 1 : std::gcd(std::gcd(s->unit, s->step), s->offset);
    int64_t unit = s->unit / common, step = s->step / common, offset = s->offset / common;
    int64_t border = (to - 1) * step + offset - (from - 1) * unit;
    if (unit > max_unit || step >= reach * unit || offset >= reach * unit ||
        border < -reach * unit || border >= unit)
      return std::nullopt;
    plan.scale = joined(plan.scale, Ints{unit, step});
    plan.offset.push_back(offset);
    plan.border.push_back(border);
  }
  return plan;
}

EmitRules window_emitters() {
  return {{&ops::AveragePool::def, averaging},
          {&ops::Pool::def, pooling},
          {&ops::Resample::def, resizing}};
}

} // namespace sartor::tosa
