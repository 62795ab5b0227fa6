#include "npu/lower/lowering.h"

#include "graph/element_types.h"
#include "graph/rewrite.h"
#include "npu/lower/rules/windows.h"
#include "passes/canonicalize/constants.h"
#include "passes/passes.h"

namespace sartor::tosa {
namespace {

using namespace ops;

bool has_operator(const Node &node) {
  return is_any<All, Any, Argmax, Argmin, BitwiseNot, BitwiseXor, IntegerMatmul, LogicalAnd,
                LogicalNot, LogicalOr, LogicalXor, LookupTable, Rescale, Sigmoid, Signbit, Tile>(
      node);
}

/// Ops that usually stay on the CPU, where they run better undecomposed.
bool is_unlikely_to_lower(const Node &node) {
  if (node.is<Arange>()) return !std::ranges::all_of(node.operands(), is_constant);
  return node.def().binds_symbols() || node.def().traits.containers || node.def().traits.draws ||
         is_any<AllReduce, Argsort, Det, Dft, Inv, LuFactor, LuSolve, RandomState, Solve, Sort,
                TopK>(node);
}

/// Ops that lose no precision in float16, or for which TOSA accumulates in float32.
bool keeps_half_floats(const Node &node) {
  return is_any<Clip, Conv, ConvAdd, Gemm, Greater, GreaterEqual, Matmul, Max, MaxPool, Min, Relu,
                Relu6>(node);
}

bool is_dequantized(Tensor x) {
  while (match<Transpose>(x) || match<Reshape>(x)) x = producer_of(x)->operands()[0];
  return bool(match<Dequantize>(x));
}

bool is_single(const Tensor &parameter) {
  return !parameter || element_count(parameter.shape()) == 1;
}

/// Unlike the op's own decomposition, this never replaces the convolution by a faster form.
Tensor plain_convolution(const Conv &op) {
  Tensor filters = as_oihw(op.weights, op.weight_layout);
  WindowGeometry g(ImageShape::of(op.x, op.layout).spatial, kernel_in(filters.shape()),
                   Steps::of(op));
  Tensor y = convolve(to_channels_last(op.x, op.layout), filters, op.groups, g.strides, g.dilations,
                      g.before, g.output);
  return from_channels_last(op.bias ? y + op.bias : y, op.layout);
}

/// The same op on channels-last data and "OIHW" weights, if it is not that already.
Replacement with_channels_last(const Node &node) {
  OpArgs args = node.args();
  auto text = [&](std::string_view name) -> std::string * {
    auto def = std::ranges::find(node.def().attributes, name, &sartor::AttributeDef::name);
    return def == node.def().attributes.end()
               ? nullptr
               : &std::get<std::string>(args.attributes[def - node.def().attributes.begin()]);
  };
  std::string layout = std::exchange(*text("layout"), "NHWC");
  std::string weight_layout =
      text("weight_layout") ? std::exchange(*text("weight_layout"), "OIHW") : "OIHW";
  if (layout == "NHWC" && weight_layout == "OIHW") return {};
  args.operands[0][0] = to_channels_last(args.operands[0][0], layout);
  if (weight_layout != "OIHW") args.operands[1][0] = as_oihw(args.operands[1][0], weight_layout);
  return from_channels_last(build(node.graph(), node.def(), args)[0], layout);
}

/// real(complex(a, b)) is a, also where the complex numbers were moved in between.
Replacement part_of_complex(const Node &node) {
  std::optional<Node> source = producer_of(node.operands()[0]);
  if (source && source->is<MakeComplex>())
    return broadcast_to(source->operands()[node.is<RealPart>() ? 0 : 1], node.result().shape());
  if (!source || !picks_elements(*source)) return {};
  return with_operands(*source, [&](const Tensor &x) {
    return build(node.graph(), node.def(), {{{x}}, {}, {}})[0];
  });
}

/// Gives a scalar scale and zero point rank 0, so that they need no layout.
Replacement with_scalar_parameters(const Node &node) {
  OpArgs args = node.args();
  bool has_changed = false;
  for (size_t i = 1; i < args.operands.size(); ++i)
    for (Tensor &x : args.operands[i])
      if (x.shape() == Shape{1} && element_count(args.operands[1][0].shape()) == 1)
        x = reshape(x, {}), has_changed = true;
  return has_changed ? Replacement(build(node.graph(), node.def(), args)) : Replacement();
}

/// Empty for an op that does not stay whole as a channels-last operator.
std::optional<Replacement> as_image_operator(const Node &node, bool before_integer_rewrite) {
  if (!is_any<AveragePool, ConvTranspose, IntegerConv, Resample>(node)) return std::nullopt;
  Tensor x = node.operands()[0];
  if (!has_fixed_shape(x)) return std::nullopt;
  if (auto op = node.as<IntegerConv>())
    return is_single(op->x_zero_point) &&
                   (op->weight_layout == "OIHW" || is_single(op->weights_zero_point))
               ? std::optional(with_channels_last(node))
               : std::nullopt;
  auto resize = node.as<Resample>();
  if (before_integer_rewrite && is_dequantized(x) && !(resize && resize->mode == "nearest"))
    return std::nullopt;
  if (!resize) return with_channels_last(node);
  Constants constants;
  if (!plan_resize(node, constants)) return std::nullopt;
  if (resize->axes == Ints{1, 2}) return Replacement();
  if (!resize->axes.empty() && resize->axes != Ints{2, 3}) return std::nullopt;
  OpArgs args = node.args();
  args.operands[0][0] = to_channels_last(x);
  args.attributes[1] = Ints{1, 2};
  return Replacement(from_channels_last(build(node.graph(), node.def(), args)[0]));
}

/// With `before_integer_rewrite`, keeps the composites that `compute_on_integers` must see.
Replacement lower_composite(const Node &node, bool before_integer_rewrite) {
  std::vector<Tensor> x = node.operands();
  auto holds_half = [](const Tensor &operand) {
    return is_half_float(operand.dtype()) || is_native(operand.dtype());
  };
  if (auto cast = node.as<Astype>(); cast && cast->dtype == cast->x.dtype()) return cast->x;
  if (!node.def().traits.composite)
    return needs_native_types(node) && !std::ranges::all_of(x, holds_half)
               ? Replacement(decomposition_of(node))
               : Replacement();
  if (is_any<RealPart, ImagPart>(node) && is_complex(x[0].dtype())) return part_of_complex(node);
  if (node.is<MakeComplex>() || has_operator(node) || is_unlikely_to_lower(node)) return {};
  if (node.is<Dequantize>() ? before_integer_rewrite || !is_constant(x[0])
                            : node.is<Quantize>() && !is_constant(x[0]))
    return with_scalar_parameters(node);
  if (node.is<Softmax>() && before_integer_rewrite && is_dequantized(x[0])) return {};
  if (std::optional<Replacement> kept = as_image_operator(node, before_integer_rewrite))
    return *kept;
  if (auto op = node.as<Conv>(); op && has_fixed_shape(op->weights)) return plain_convolution(*op);
  bool is_thin = keeps_half_floats(node) && std::ranges::all_of(x, holds_half);
  return is_thin ? node.def().decompose(node.args()) : decomposition_of(node);
}

void lower_composites(const Graph &graph, bool before_integer_rewrite) {
  // Folding first lets a composite see that its operands are constants.
  rewrite(graph, [&](const Node &node) {
    Replacement folded = node.def().gives_many || node.results().empty() || needs_native_types(node)
                             ? Replacement()
                             : fold_constant(node);
    return folded.tensors ? folded : lower_composite(node, before_integer_rewrite);
  });
  simplify(graph);
}

bool gives_channels_last(const Node &node) {
  return is_any<AveragePool, ConvTranspose, IntegerConv, Resample>(node);
}

bool ignores_order(const Node &node) {
  if (auto op = node.as<LookupTable>()) return op->table.rank() == 1;
  std::vector<Tensor> x = node.operands();
  return node.is<Rescale>() ||
         (is_any<Quantize, Dequantize>(node) &&
          std::ranges::all_of(x | std::views::drop(1),
                              [](const Tensor &parameter) { return parameter.rank() == 0; }));
}

} // namespace

Graph prepare(Graph graph, const Target &target) {
  constexpr int max_rounds = 8;
  lower_composites(graph, true);
  for (int round = 0; round < max_rounds; ++round) {
    std::optional<Graph> straight = unrolled(graph, target);
    if (!straight) break;
    graph = *straight;
    lower_composites(graph, true);
  }
  use_signed_values(graph);
  compute_on_integers(graph);
  lower_composites(graph, false);
  keep_channels_last_with(graph, {gives_channels_last, ignores_order});
  return graph;
}

} // namespace sartor::tosa
