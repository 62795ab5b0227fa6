#include "passes/passes.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "support/dtype/element.h"

#include <cstring>

namespace sartor {
namespace {

/// Whether `constant` is a finite constant that varies only along the last axis of `y`, if at all.
bool is_per_channel(const Tensor &constant, const Tensor &y) {
  if (!is_constant(constant) || constant.rank() > y.rank()) return false;
  Dim count = element_count(constant.shape());
  if (count != 1 && (count != constant.dim(-1) || count != y.dim(-1))) return false;
  return std::ranges::all_of(get_elements<double>(constant_value(constant)),
                             [](double value) { return std::isfinite(value); });
}

/// Whether `y` has one use, and is the result of a float convolution or matmul with constant
/// weights.
bool is_linear_layer(const Tensor &y) {
  std::optional<Node> node = producer_of(y);
  return node && (node->is<ops::Convolve>() || node->is<ops::BatchMatmul>()) &&
         is_float(y.dtype()) && has_one_use(y) && is_constant(node->operands()[1]);
}

/// A linear layer's result, and the bias that is added to it, if any.
struct Affine {
  Tensor linear, bias;
};

std::optional<Affine> as_affine(const Tensor &y) {
  if (is_linear_layer(y)) return Affine{y, {}};
  if (auto sum = match<ops::Add>(y); sum && has_one_use(y))
    for (const auto &[linear, bias] : {std::pair{sum->x1, sum->x2}, {sum->x2, sum->x1}})
      if (is_linear_layer(linear) && is_per_channel(bias, linear)) return Affine{linear, bias};
  return std::nullopt;
}

/// Multiplies `weights` along `axis` by `scale`, which has one element for each index, or just one.
Tensor scaled_along(const Tensor &weights, int64_t axis, const Tensor &scale) {
  if (weights.dtype() != DType::float32 || scale.dtype() != DType::float32)
    return weights * reshape(scale, joined(Shape{-1}, Shape(weights.rank() - axis - 1, 1)));
  // Constant folding would take ten times as long, and this may be every weight of a model.
  Array source = constant_value(weights);
  Array result = Array::empty(DType::float32, source.shape());
  std::vector<float> factors = get_elements<float>(constant_value(scale));
  int64_t run = element_count(sublist(source.shape(), axis + 1, weights.rank()));
  const std::byte *from = source.bytes();
  auto *to = reinterpret_cast<float *>(result.bytes());
  for (const float *end = to + result.size(); to != end;)
    for (float factor : factors)
      for (int64_t i = 0; i < run; ++i, from += sizeof(float)) {
        // Weights in a mapped file may be unaligned.
        float weight = 0;
        std::memcpy(&weight, from, sizeof(weight));
        *to++ = weight * factor;
      }
  return constant(weights.graph(), result);
}

Tensor with_scaled_weights(const Tensor &linear, const Tensor &scale) {
  if (auto matmul = match<ops::BatchMatmul>(linear))
    return batch_matmul(matmul->x1, scaled_along(matmul->x2, matmul->x2.rank() - 1, scale));
  auto op = match<ops::Convolve>(linear).value();
  Tensor weights = scaled_along(op.weights, 0, scale);
  return convolve(op.x, weights, op.groups, op.strides, op.dilations, op.before, op.output);
}

Replacement fold_into_layer(const Node &node) {
  bool subtracts = node.is<ops::Subtract>();
  if (!subtracts && !node.is<ops::Add>() && !node.is<ops::Multiply>()) return {};
  std::vector<Tensor> x = node.operands();
  if (!subtracts && is_constant(x[0])) std::swap(x[0], x[1]);
  std::optional<Affine> layer = as_affine(x[0]);
  if (!layer || !is_per_channel(x[1], x[0]) || element_count(x[1].shape()) == 0) return {};
  if (subtracts) return x[0] + -x[1];
  if (node.is<ops::Add>())
    return layer->bias ? Replacement(layer->linear + (layer->bias + x[1])) : Replacement();
  Tensor scaled = with_scaled_weights(layer->linear, x[1]);
  return layer->bias ? scaled + layer->bias * x[1] : scaled;
}

} // namespace

void fold_channel_scales(const Graph &graph) {
  rewrite(graph, [](const Node &node) {
    Replacement folded = fold_constant(node);
    return folded.tensors ? folded : fold_into_layer(node);
  });
}

} // namespace sartor
